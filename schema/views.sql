-- What people query. Every view runs in stock sqlite3 3.40, with no extension.

-- instr(every_byte, b) - 1 is the value of the byte b, or 0 if b is empty.
CREATE VIEW byte_values AS
SELECT x'000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff' AS every_byte;

-- Pending events, by segment. json_each over a made-up array counts from 0 to events - 1.
CREATE VIEW segment_events AS
SELECT channel_id, channel, segment_key, id,
       strftime('%Y-%m-%dT%H:%M:%fZ', enqueued_at / 1000.0, 'unixepoch') AS enqueued_at,
       CASE WHEN spills & 2
            THEN json_patch(header_set, (SELECT json_group_object(name, value)
                                         FROM header_spill WHERE key = segment_key))
            ELSE header_set END AS headers,
       CASE WHEN spills & 1
            THEN (SELECT body FROM payload_spill WHERE key = segment_key)
            ELSE coalesce(substr(bodies, body_start + 1, body_end - body_start), x'') END AS body
FROM (SELECT c.id AS channel_id, c.name AS channel, c.head_id, s.key AS segment_key,
             s.key - (c.id << 48) - s.events + 1 + n.key AS id,
             s.enqueued_at, s.spills, s.bodies,
             CASE WHEN n.key = 0 THEN 0
                  ELSE (instr(every_byte, substr(s.ends, 2 * n.key - 1, 1)) - 1)
                     + (instr(every_byte, substr(s.ends, 2 * n.key, 1)) - 1) * 256 END AS body_start,
             (instr(every_byte, substr(s.ends, 2 * n.key + 1, 1)) - 1)
                 + (instr(every_byte, substr(s.ends, 2 * n.key + 2, 1)) - 1) * 256 AS body_end,
             CASE WHEN length(s.header_of) = 0 THEN '{}'
                  ELSE s.header_sets -> ((instr(every_byte, substr(s.header_of, 2 * n.key + 1, 1)) - 1)
                     + (instr(every_byte, substr(s.header_of, 2 * n.key + 2, 1)) - 1) * 256) END AS header_set
      FROM byte_values
      CROSS JOIN channel_state c
      CROSS JOIN segments s ON s.key >= c.id << 48 AND s.key <= (c.id << 48) + c.next_id
      CROSS JOIN json_each('[' || replace(hex(zeroblob(s.events - 1)), '00', '0,') || '0]') n)
WHERE id >= head_id
  AND (channel_id << 48) + id >= coalesce((SELECT end_key FROM gone_ranges
                                           WHERE first_key <= (channel_id << 48) + id
                                           ORDER BY first_key DESC LIMIT 1), 0);

CREATE VIEW events AS
SELECT channel, id, enqueued_at, headers, body, CAST(body AS TEXT) AS body_text
FROM segment_events;

-- The pending events among the ten ids at the head of each channel.
CREATE VIEW heads AS
SELECT e.channel, e.id, e.enqueued_at, e.headers, e.body, CAST(e.body AS TEXT) AS body_text
FROM channel_state h
CROSS JOIN segment_events e
WHERE e.channel_id = h.id
  AND e.segment_key IN (SELECT key FROM segments WHERE key >= h.id << 48 ORDER BY key LIMIT 10)
  AND e.id < h.head_id + 10;

CREATE VIEW channels AS
SELECT name, kind,
       put_events - removed_events AS events,
       put_bytes - removed_bytes AS bytes,
       max_events, max_bytes, memory_events, memory_bytes, events_per_second, bytes_per_second,
       max_attempts, finished, put_events, dropped_events, damaged_events,
       dead_events AS dead_letters,
       (SELECT strftime('%Y-%m-%dT%H:%M:%fZ', enqueued_at / 1000.0, 'unixepoch') FROM segments
        WHERE key >= c.id << 48 AND key <= (c.id << 48) + c.next_id
        ORDER BY key LIMIT 1) AS oldest_at,
       strftime('%Y-%m-%dT%H:%M:%fZ', last_put_at / 1000.0, 'unixepoch') AS last_put_at,
       strftime('%Y-%m-%dT%H:%M:%fZ', last_take_at / 1000.0, 'unixepoch') AS last_take_at,
       last_error
FROM channel_state c;

CREATE VIEW checkpoints AS
SELECT c.name AS channel, k.name, k.value, CAST(k.value AS TEXT) AS value_text,
       strftime('%Y-%m-%dT%H:%M:%fZ', k.updated_at / 1000.0, 'unixepoch') AS updated_at
FROM channel_checkpoints k JOIN channel_state c ON c.id = k.channel_id;

CREATE VIEW sealed_batches AS
SELECT c.name AS channel, s.name, s.ids ->> '$[0][0]' AS first_id,
       (s.ids ->> '$[#-1][1]') - 1 AS last_id,
       (SELECT sum((value ->> 1) - (value ->> 0)) FROM json_each(s.ids)) AS events,
       strftime('%Y-%m-%dT%H:%M:%fZ', s.sealed_at / 1000.0, 'unixepoch') AS sealed_at
FROM seals s JOIN channel_state c ON c.id = s.first_key >> 48;

CREATE VIEW dead_letters AS
SELECT c.name AS channel, d.key - (c.id << 48) AS id,
       strftime('%Y-%m-%dT%H:%M:%fZ', d.enqueued_at / 1000.0, 'unixepoch') AS enqueued_at,
       d.headers, d.body, CAST(d.body AS TEXT) AS body_text, d.attempts, d.reason,
       strftime('%Y-%m-%dT%H:%M:%fZ', d.dead_at / 1000.0, 'unixepoch') AS dead_at
FROM channel_state c JOIN dead_events d ON d.key >= c.id << 48 AND d.key <= (c.id << 48) + c.next_id;

CREATE VIEW damaged AS
SELECT channel, first_id, last_id, events, cause, bodies,
       strftime('%Y-%m-%dT%H:%M:%fZ', found_at / 1000.0, 'unixepoch') AS found_at
FROM damaged_segments;

CREATE VIEW tasks AS
SELECT t.id AS task, r.run_id, r.stage AS run_stage,
       CASE WHEN t.done THEN 'done' WHEN c.id IS NULL THEN 'waiting'
            WHEN c.finished THEN 'writing' ELSE 'reading' END AS state,
       t.channel, t.source, t.target, t.columns,
       coalesce(c.put_events, t.events) AS rows_queued,
       coalesce(c.removed_events, t.events) AS rows_delivered,
       c.last_error
FROM job_tasks t CROSS JOIN job_run r LEFT JOIN channel_state c ON c.name = t.channel;
