-- Leasing. Each function is one whole operation, so that no transaction waits on a client.

CREATE FUNCTION announce(p_channel bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify('forebay', p_channel::text);
END $$;

-- Makes a run start at p_id, if one spans it.
CREATE FUNCTION split_run(p_channel bigint, p_id bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    run runs;
BEGIN
    SELECT * INTO run FROM runs WHERE channel_id = p_channel AND first_id < p_id AND first_id > p_id - 4096
    ORDER BY first_id DESC LIMIT 1 FOR UPDATE;
    IF run.end_id > p_id THEN
        UPDATE runs SET end_id = p_id WHERE channel_id = p_channel AND first_id = run.first_id;
        INSERT INTO runs VALUES (p_channel, p_id, run.end_id, run.segment_id, run.token, run.attempts, run.alone);
    END IF;
END $$;

-- Ends a lease. With p_blame its holder has died: an event held alone is charged an attempt, and
-- those of a larger batch become suspects.
CREATE FUNCTION free_lease(p_token bigint, p_blame boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    ended leases;
BEGIN
    UPDATE leases SET expires_at = '-infinity' WHERE token = p_token AND seal IS NOT NULL RETURNING * INTO ended;
    IF NOT FOUND THEN
        DELETE FROM leases WHERE token = p_token RETURNING * INTO ended;
        UPDATE runs SET token = NULL, alone = alone OR p_blame,
                        attempts = attempts + (p_blame AND ended.events = 1)::integer
        WHERE channel_id = ended.channel_id AND first_id >= ended.first_id AND first_id < ended.end_id
          AND token = p_token;
    END IF;
    PERFORM announce(ended.channel_id);
END $$;

-- Gives back the end of a lease, from p_id on.
CREATE FUNCTION shorten_lease(p_token bigint, p_id bigint, p_events bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    held leases;
BEGIN
    SET LOCAL synchronous_commit = off;
    SELECT * INTO held FROM leases WHERE token = p_token FOR UPDATE;
    PERFORM split_run(held.channel_id, p_id);
    UPDATE runs SET token = NULL
    WHERE channel_id = held.channel_id AND first_id >= p_id AND first_id < held.end_id AND token = p_token;
    UPDATE leases SET end_id = p_id, events = p_events WHERE token = p_token;
    PERFORM announce(held.channel_id);
END $$;

-- Leases under p_token, and says 'leased', or why not: 'empty', 'short' (only with p_linger), 'held'
-- (all that is left is leased), 'finished', or 'busy' (another consumer is just now claiming).
-- Bytes are estimated here; the client gives back what is over.
CREATE FUNCTION claim(p_channel bigint, p_token bigint, p_seconds float8, p_events bigint, p_bytes bigint,
                      p_linger boolean, p_seals boolean) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    channel record;
    run record;
    expired bigint;
    taken leases;
    bytes float8 := 0;
    take bigint;
BEGIN
    -- A lease that a server crash forgets is only one whose commit will be refused.
    SET LOCAL synchronous_commit = off;
    IF EXISTS (SELECT FROM leases WHERE token = p_token) THEN
        RETURN 'leased';
    END IF;
    SELECT settings, finished, head_id, wants_room, next_id - 1 - removed_events AS events,
           put_bytes - removed_bytes AS bytes
    INTO STRICT channel FROM channel_state JOIN channel_takes USING (id) WHERE id = p_channel;
    IF channel.events = 0 THEN
        RETURN CASE WHEN channel.finished THEN 'finished' ELSE 'empty' END;
    END IF;

    FOR expired IN SELECT token FROM leases WHERE channel_id = p_channel AND first_id >= channel.head_id
                   AND expires_at < clock_timestamp() AND seal IS NULL FOR UPDATE SKIP LOCKED LOOP
        PERFORM free_lease(expired, channel.settings ->> 'max_attempts' IS NOT NULL);
    END LOOP;
    SELECT * INTO taken FROM leases WHERE p_seals AND channel_id = p_channel AND first_id >= channel.head_id
    AND expires_at < clock_timestamp() AND seal IS NOT NULL ORDER BY first_id LIMIT 1 FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        UPDATE runs SET token = p_token WHERE channel_id = p_channel AND first_id >= taken.first_id
        AND first_id < taken.end_id AND token = taken.token;
        UPDATE leases SET token = p_token, expires_at = clock_timestamp() + make_interval(secs => p_seconds)
        WHERE token = taken.token;
        RETURN 'leased';
    END IF;

    IF p_linger AND NOT channel.finished AND NOT channel.wants_room THEN
        SELECT channel.events - coalesce(sum(events), 0) INTO take
        FROM leases WHERE channel_id = p_channel AND first_id >= channel.head_id;
        IF take > 0 AND take < p_events AND channel.bytes::float8 * take / channel.events < p_bytes THEN
            RETURN 'short';
        END IF;
    END IF;

    taken.events := 0;
    LOOP
        SELECT r.*, (SELECT s.bytes::float8 / s.events FROM segments s
                     WHERE s.channel_id = p_channel AND s.first_id = r.segment_id) AS each_bytes
        INTO run FROM runs r
        WHERE r.channel_id = p_channel AND r.first_id >= coalesce(taken.end_id, channel.head_id) AND r.token IS NULL
        ORDER BY r.first_id LIMIT 1 FOR UPDATE SKIP LOCKED;
        EXIT WHEN NOT FOUND OR (run.alone AND taken.events > 0);
        take := CASE WHEN run.alone THEN 1 ELSE least(run.end_id - run.first_id, p_events - taken.events) END;
        UPDATE runs SET token = p_token, end_id = first_id + take WHERE channel_id = p_channel AND first_id = run.first_id;
        IF run.first_id + take < run.end_id THEN
            INSERT INTO runs VALUES (p_channel, run.first_id + take, run.end_id, run.segment_id, NULL, run.attempts, run.alone);
        END IF;
        taken.first_id := coalesce(taken.first_id, run.first_id);
        taken.end_id := run.first_id + take;
        taken.events := taken.events + take;
        bytes := bytes + take * coalesce(run.each_bytes, 0);
        EXIT WHEN run.alone OR taken.events = p_events OR bytes > p_bytes;
    END LOOP;

    IF taken.events > 0 THEN
        INSERT INTO leases VALUES (p_token, p_channel, taken.first_id, taken.end_id, taken.events,
                                   clock_timestamp() + make_interval(secs => p_seconds));
        RETURN 'leased';
    END IF;
    RETURN CASE WHEN EXISTS (SELECT FROM runs WHERE channel_id = p_channel AND first_id >= channel.head_id AND token IS NULL)
                THEN 'busy' ELSE 'held' END;
END $$;

-- Runs with the columns of their segments, as clients read them.
CREATE VIEW stored_runs AS
SELECT r.channel_id, r.token, r.first_id, r.end_id, r.attempts, r.alone, r.segment_id, s.events, s.bytes,
       (extract(epoch FROM s.enqueued_at) * 1000)::bigint AS enqueued_ms, s.checksum,
       s.ends, s.header_of, s.header_sets, s.bodies,
       CASE WHEN s.spills & 1 > 0 THEN (SELECT body FROM payload_spill p
                                        WHERE p.channel_id = s.channel_id AND p.id = s.first_id) END AS body_spill,
       CASE WHEN s.spills & 2 > 0 THEN ARRAY(SELECT unnest(ARRAY[h.name, h.value]) FROM header_spill h
                                             WHERE h.channel_id = s.channel_id AND h.id = s.first_id
                                             ORDER BY h.position) END AS header_spill
FROM runs r LEFT JOIN segments s ON s.channel_id = r.channel_id AND s.first_id = r.segment_id;

-- `claim` and its runs in one round trip. With nothing leased, the one row has just the status.
CREATE FUNCTION lease(p_channel bigint, p_token bigint, p_seconds float8, p_events bigint, p_bytes bigint,
                      p_linger boolean, p_seals boolean)
RETURNS TABLE (status text, seal text, run stored_runs) LANGUAGE plpgsql AS $$
DECLARE
    held leases;
BEGIN
    status := claim(p_channel, p_token, p_seconds, p_events, p_bytes, p_linger, p_seals);
    IF status <> 'leased' THEN
        RETURN NEXT;
        RETURN;
    END IF;
    SELECT * INTO held FROM leases WHERE token = p_token;
    RETURN QUERY SELECT status, held.seal, r FROM stored_runs r
    WHERE r.channel_id = p_channel AND r.first_id >= held.first_id AND r.first_id < held.end_id AND r.token = p_token
    ORDER BY r.first_id;
END $$;
