-- What people query: the same views as in SQLite.

-- Little-endian and unsigned, from byte p_at on, counting from 0.
CREATE FUNCTION read_number(bytes bytea, p_at integer, width integer) RETURNS numeric LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(trunc(sum(get_byte(bytes, p_at + n) * 256::numeric ^ n)), 0) FROM generate_series(0, width - 1) n
$$;

-- Text if it is UTF-8 with no zero byte, and otherwise escaped.
CREATE FUNCTION as_text(bytes bytea) RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    RETURN convert_from(bytes, 'UTF8');
EXCEPTION WHEN character_not_in_repertoire OR untranslatable_character THEN
    RETURN encode(bytes, 'escape');
END $$;

-- jsonb cannot hold U+0000, so that shows as U+FFFD.
CREATE FUNCTION as_json(bytes bytea) RETURNS jsonb LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT regexp_replace(convert_from(bytes, 'UTF8'), '(?<!\\)((?:\\\\)*)\\u0000', '\1\\ufffd', 'g')::jsonb
$$;

CREATE FUNCTION events_of(run forebay.stored_runs) RETURNS TABLE (id bigint, headers jsonb, body bytea) LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    sets jsonb := forebay.as_json(run.header_sets);
    -- Copies, so that they are fetched once and not for each event.
    ends bytea := '\x0000'::bytea || run.ends;
    header_of bytea := run.header_of || ''::bytea;
    bodies bytea := run.bodies || ''::bytea;
    n integer;
    start integer;
BEGIN
    FOR offset_in_run IN 0 .. run.end_id - run.first_id - 1 LOOP
        id := run.first_id + offset_in_run;
        n := 2 * (id - run.segment_id);
        start := get_byte(ends, n) + 256 * get_byte(ends, n + 1);
        body := coalesce(run.body_spill, substring(bodies, start + 1, get_byte(ends, n + 2) + 256 * get_byte(ends, n + 3) - start));
        headers := sets -> CASE WHEN header_of = '' THEN 0 ELSE get_byte(header_of, n) + 256 * get_byte(header_of, n + 1) END;
        FOR pair IN 1 .. coalesce(cardinality(run.header_spill), 0) / 2 LOOP
            headers := headers || jsonb_build_object(forebay.as_text(run.header_spill[2 * pair - 1]), forebay.as_text(run.header_spill[2 * pair]));
        END LOOP;
        RETURN NEXT;
    END LOOP;
END $$;

-- The row format as a JSON array, or NULL if the body is not a record.
CREATE FUNCTION record_columns(body bytea) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = forebay AS $$
DECLARE
    columns jsonb := '[]';
    width integer;
    start integer := 0;
    slot bigint := 0;
    payload bytea;
    word numeric;
    exponent integer;
    shown text;
BEGIN
    IF length(body) < 3 OR get_byte(body, 0) <> 251 OR length(body) < 3 + 4 * read_number(body, 1, 2) THEN
        RETURN NULL;
    END IF;
    width := read_number(body, 1, 2);
    FOR n IN 0 .. width - 1 LOOP
        slot := read_number(body, 3 + 4 * n, 4);
        payload := substring(body, 4 + 4 * width + start, (slot >> 4)::integer - start);
        start := slot >> 4;
        word := CASE WHEN slot & 15 IN (1, 2, 3) THEN read_number(payload, 0, length(payload)) END;
        exponent := div(word, 4503599627370496) % 2048;
        shown := '';
        IF slot & 15 IN (7, 9, 10) THEN
            shown := to_char((read_number(payload, 0, 2) + 32768) % 65536 - 32768, 'FM0000')
                  || to_char(get_byte(payload, 2), '"-"FM00') || to_char(get_byte(payload, 3), '"-"FM00')
                  || CASE WHEN slot & 15 > 7 THEN 'T' ELSE '' END;
            payload := substring(payload, 5);
        END IF;
        IF slot & 15 IN (8, 9, 10) THEN
            shown := shown || to_char(get_byte(payload, 0), 'FM00') || to_char(get_byte(payload, 1), '":"FM00')
                  || to_char(get_byte(payload, 2), '":"FM00')
                  || rtrim(rtrim(to_char(read_number(payload, 3, length(payload) - 3), '"."FM000000000'), '0'), '.')
                  || CASE WHEN slot & 15 = 10 THEN 'Z' ELSE '' END;
        END IF;
        columns := columns || jsonb_build_array(CASE slot & 15
            WHEN 0 THEN NULL
            WHEN 1 THEN to_jsonb(word = 1)
            WHEN 2 THEN to_jsonb(div(word + 1, 2) * (1 - 2 * (word % 2)))
            WHEN 3 THEN to_jsonb((1 - 2 * div(word, 9223372036854775808))::float8 * CASE
                WHEN exponent = 2047 THEN CASE WHEN word % 4503599627370496 = 0 THEN 'Infinity' ELSE 'NaN' END::float8
                ELSE (word % 4503599627370496 + sign(exponent)::numeric * 4503599627370496)::float8 / 4503599627370496
                     * power(2::float8, greatest(exponent, 1) - 1023) END)
            WHEN 4 THEN to_jsonb(convert_from(payload, 'UTF8')::numeric)
            WHEN 5 THEN to_jsonb(as_text(payload))
            WHEN 6 THEN to_jsonb(encode(payload, 'hex'))
            ELSE to_jsonb(shown) END);
    END LOOP;
    RETURN CASE WHEN length(body) = 3 + 4 * width + start THEN columns END;
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END $$;

CREATE VIEW events AS
SELECT c.name AS channel, e.id, to_timestamp(r.enqueued_ms / 1000.0) AS enqueued_at, e.headers, e.body,
       as_text(e.body) AS body_text
FROM channel_state c JOIN stored_runs r ON r.channel_id = c.id, events_of(r) e;

CREATE VIEW heads AS
SELECT c.name AS channel, e.id, to_timestamp(r.enqueued_ms / 1000.0) AS enqueued_at, e.headers, e.body,
       as_text(e.body) AS body_text
FROM channel_state c JOIN channel_takes t USING (id),
     LATERAL (SELECT s AS run, enqueued_ms FROM stored_runs s
              WHERE channel_id = c.id AND first_id >= t.head_id AND first_id < t.head_id + 10 OFFSET 0) r,
     events_of(r.run) e
WHERE e.id < t.head_id + 10;

CREATE VIEW records AS
SELECT channel, id, columns FROM events, record_columns(body) columns WHERE columns IS NOT NULL;

CREATE VIEW channels AS
SELECT name, 'durable' AS kind, next_id - 1 - removed_events AS events, put_bytes - removed_bytes AS bytes,
       (settings ->> 'max_events')::numeric AS max_events, (settings ->> 'max_bytes')::numeric AS max_bytes,
       finished, next_id - 1 AS put_events, put_bytes, dropped_events, damaged_events,
       (SELECT count(*) FROM dead_events WHERE channel_id = c.id) AS dead_letters,
       (SELECT enqueued_at FROM segments WHERE channel_id = c.id AND first_id > head_id - 4096
        ORDER BY first_id LIMIT 1) AS oldest_at,
       last_put_at, last_take_at, last_error, id, settings
FROM channel_state c JOIN channel_takes USING (id);

CREATE VIEW checkpoints AS
SELECT c.name AS channel, k.name, k.value, as_text(k.value) AS value_text, k.updated_at
FROM channel_checkpoints k JOIN channel_state c ON c.id = k.channel_id;

CREATE VIEW sealed_batches AS
SELECT c.name AS channel, l.seal AS name, l.first_id, l.end_id - 1 AS last_id, l.events, l.sealed_at
FROM leases l JOIN channel_state c ON c.id = l.channel_id WHERE l.seal IS NOT NULL;

CREATE VIEW dead_letters AS
SELECT c.name AS channel, d.id, d.enqueued_at, as_json(d.headers) AS headers, d.body, as_text(d.body) AS body_text,
       d.attempts, d.reason, d.dead_at
FROM dead_events d JOIN channel_state c ON c.id = d.channel_id;

CREATE VIEW damaged AS
SELECT c.name AS channel, d.first_id, d.first_id + d.events - 1 AS last_id, d.lost_events AS events,
       'their segment fails its checksum' AS cause, coalesce(d.body_spill, d.bodies) AS bodies, d.found_at
FROM damaged_segments d JOIN channel_state c ON c.id = d.channel_id;
