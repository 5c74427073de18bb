-- Adding and removing events.
--
-- Starting a query costs more than its rows do here, so the usual path loops by index and calls
-- functions in expressions, neither of which starts one.

-- Accounts for events whose runs, among [p_first, p_end), have just been deleted, and deletes the
-- segments that this leaves unused. The caller has locked the channel's `channel_takes` row.
CREATE FUNCTION count_removed(p_channel bigint, p_first bigint, p_end bigint, p_events bigint, p_bytes bigint,
                              p_is_take boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    spilled bigint[];
BEGIN
    WITH freed AS (
        DELETE FROM segments s
        WHERE channel_id = p_channel AND first_id > p_first - 4096 AND first_id < p_end AND first_id + events > p_first
          AND NOT EXISTS (SELECT FROM runs r WHERE r.channel_id = p_channel AND r.first_id >= s.first_id
                          AND r.first_id < s.first_id + s.events OFFSET 0)
        RETURNING first_id, spills)
    SELECT array_agg(first_id) INTO spilled FROM freed WHERE spills > 0;
    IF spilled IS NOT NULL THEN
        DELETE FROM payload_spill WHERE channel_id = p_channel AND id = ANY (spilled);
        DELETE FROM header_spill WHERE channel_id = p_channel AND id = ANY (spilled);
    END IF;
    UPDATE channel_takes t
    SET removed_events = removed_events + p_events,
        -- The size of a damaged segment is a guess, which must not outlive the backlog.
        removed_bytes = CASE WHEN removed_events + p_events = c.next_id - 1 THEN c.put_bytes ELSE removed_bytes + p_bytes END,
        head_id = coalesce((SELECT first_id FROM runs WHERE channel_id = p_channel AND first_id >= t.head_id
                            ORDER BY first_id LIMIT 1), c.next_id),
        wants_room = wants_room AND p_events = 0,
        last_take_at = CASE WHEN p_is_take THEN clock_timestamp() ELSE last_take_at END,
        last_error = CASE WHEN NOT p_is_take THEN last_error END
    FROM channel_state c WHERE t.id = p_channel AND c.id = p_channel;
END $$;

-- Locks what one channel's part of a commit needs, and says why it cannot be applied, if it cannot.
CREATE FUNCTION check_part(part jsonb, blobs bytea[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    p_channel bigint := part -> 'channel';
    p_events bigint := part -> 'events';
    channel channel_state;
    takes channel_takes;
    items jsonb := (part -> 'leases') || (part -> 'notes');
    item jsonb;
BEGIN
    IF part -> 'produces' THEN
        SELECT * INTO STRICT channel FROM channel_state WHERE id = p_channel FOR NO KEY UPDATE;
    END IF;
    IF part -> 'consumes' THEN
        PERFORM FROM channel_takes WHERE id = p_channel FOR NO KEY UPDATE;
    END IF;
    FOR i IN 0 .. jsonb_array_length(items) - 1 LOOP
        item := items -> i;
        CASE WHEN item ? 'token' THEN
            PERFORM FROM leases WHERE token = (item -> 'token')::bigint FOR UPDATE;
        WHEN item ->> 'kind' = 'revived' THEN
            PERFORM FROM dead_events WHERE channel_id = p_channel AND id = (item -> 'id')::bigint FOR UPDATE;
        WHEN item ->> 'kind' = 'expect' THEN
            PERFORM WHERE blobs[(item ->> 'blob')::integer] IS NOT DISTINCT FROM
                          (SELECT value FROM channel_checkpoints WHERE channel_id = p_channel AND name = item ->> 'name');
        ELSE
            CONTINUE;
        END CASE;
        IF NOT FOUND THEN
            RETURN 'lost';
        END IF;
    END LOOP;

    IF p_events > 0 AND channel.finished THEN
        RETURN 'finished';
    END IF;
    IF p_events > 0 AND coalesce(channel.settings ->> 'max_events', channel.settings ->> 'max_bytes') IS NOT NULL THEN
        SELECT * INTO takes FROM channel_takes WHERE id = p_channel FOR NO KEY UPDATE;
        IF channel.next_id - 1 - takes.removed_events - (part -> 'removed_events')::bigint + p_events
               > (channel.settings ->> 'max_events')::numeric
           OR channel.put_bytes - takes.removed_bytes - (part -> 'removed_bytes')::bigint + (part -> 'bytes')::bigint
               > (channel.settings ->> 'max_bytes')::numeric THEN
            IF NOT takes.wants_room THEN
                UPDATE channel_takes SET wants_room = true WHERE id = p_channel;
                PERFORM announce(p_channel);
            END IF;
            RETURN 'full ' || p_channel;
        END IF;
    END IF;
    RETURN NULL;
END $$;

-- Returns whether someone may be waiting for what it did.
CREATE FUNCTION apply_part(part jsonb, blobs bytea[]) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    p_channel bigint := part -> 'channel';
    p_events bigint := part -> 'events';
    removed bigint := part -> 'removed_events';
    is_news boolean := p_events > 0;
    new_id bigint;
    items jsonb;
    item jsonb;
    blob integer;
    ended leases;
    span_first bigint;
    span_end bigint;
BEGIN
    IF p_events > 0 THEN
        UPDATE channel_state SET next_id = next_id + p_events, put_bytes = put_bytes + (part -> 'bytes')::bigint,
                                 last_put_at = clock_timestamp()
        WHERE id = p_channel RETURNING next_id - p_events INTO new_id;
    END IF;
    items := part -> 'segments';
    FOR i IN 0 .. jsonb_array_length(items) - 1 LOOP
        item := items -> i;
        blob := item -> 'blob';
        INSERT INTO segments VALUES (p_channel, new_id, (item -> 'events')::bigint, (item -> 'bytes')::bigint,
            date_trunc('milliseconds', clock_timestamp()), (item -> 'spills')::integer, (item -> 'checksum')::bigint,
            blobs[blob], blobs[blob + 1], blobs[blob + 2], blobs[blob + 3]);
        IF (item -> 'spills')::integer & 1 > 0 THEN
            blob := blob + 1;
            INSERT INTO payload_spill VALUES (p_channel, new_id, blobs[blob + 3]);
        END IF;
        FOR n IN 1 .. (item -> 'header_spills')::integer LOOP
            INSERT INTO header_spill VALUES (p_channel, new_id, n, blobs[blob + 2 + 2 * n], blobs[blob + 3 + 2 * n]);
        END LOOP;
        INSERT INTO runs VALUES (p_channel, new_id, new_id + (item -> 'events')::bigint, new_id);
        new_id := new_id + (item -> 'events')::bigint;
    END LOOP;

    items := part -> 'leases';
    FOR i IN 0 .. jsonb_array_length(items) - 1 LOOP
        item := items -> i;
        DELETE FROM leases WHERE token = (item -> 'token')::bigint RETURNING * INTO ended;
        DELETE FROM runs WHERE channel_id = p_channel AND first_id >= ended.first_id AND first_id < ended.end_id
        AND token = ended.token;
        IF item -> 'kept' <> '[]' THEN
            INSERT INTO runs SELECT p_channel, (run -> 0)::bigint, (run -> 1)::bigint, (run -> 2)::bigint, NULL,
                                    (run -> 3)::integer, (run -> 4)::boolean
            FROM jsonb_array_elements(item -> 'kept') run;
            is_news := true;
        END IF;
        span_first := least(span_first, ended.first_id);
        span_end := greatest(span_end, ended.end_id);
    END LOOP;
    IF span_first IS NOT NULL THEN
        -- Announcing takes a server-wide lock, so a take does it only if someone may be waiting for it.
        SELECT is_news OR t.wants_room OR c.finished INTO is_news
        FROM channel_takes t JOIN channel_state c USING (id) WHERE id = p_channel;
        PERFORM count_removed(p_channel, span_first, span_end, removed, (part -> 'removed_bytes')::bigint, removed > 0);
    END IF;

    items := part -> 'notes';
    FOR i IN 0 .. jsonb_array_length(items) - 1 LOOP
        item := items -> i;
        blob := item ->> 'blob';
        CASE item ->> 'kind'
        WHEN 'checkpoint' THEN
            INSERT INTO channel_checkpoints VALUES (p_channel, item ->> 'name', clock_timestamp(), blobs[blob])
            ON CONFLICT (channel_id, name) DO UPDATE SET updated_at = excluded.updated_at, value = excluded.value;
        WHEN 'seal' THEN
            UPDATE leases SET seal = item ->> 'name', seal_bytes = (item ->> 'bytes')::bigint, sealed_at = clock_timestamp()
            WHERE token = (item -> 'token')::bigint;
        WHEN 'finish' THEN
            UPDATE channel_state SET finished = true WHERE id = p_channel;
            is_news := true;
        WHEN 'dropped' THEN
            UPDATE channel_takes SET dropped_events = dropped_events + (item -> 'events')::bigint WHERE id = p_channel;
        WHEN 'dead' THEN
            PERFORM add_dead_letter(p_channel, item, blobs[blob], blobs[blob + 1]);
        WHEN 'revived' THEN
            DELETE FROM dead_events WHERE channel_id = p_channel AND id = (item -> 'id')::bigint;
        WHEN 'error' THEN
            UPDATE channel_takes SET last_error = item ->> 'message' WHERE id = p_channel;
        WHEN 'expect' THEN
        END CASE;
    END LOOP;
    RETURN is_news;
END $$;

CREATE FUNCTION add_dead_letter(p_channel bigint, letter jsonb, p_headers bytea, p_body bytea) RETURNS void LANGUAGE sql AS $$
    INSERT INTO dead_events VALUES (p_channel, (letter -> 'id')::bigint, to_timestamp((letter -> 'enqueued_ms')::float8 / 1000),
        clock_timestamp(), (letter -> 'attempts')::integer, letter ->> 'reason', p_headers, p_body)
$$;

-- One commit, whole or not at all. Its parts come in order of channel, and refer to `blobs` by index.
CREATE FUNCTION commit_parts(p_committer bigint, p_commit bigint, parts jsonb, blobs bytea[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    refusal text;
BEGIN
    -- This also waits for the first sending of the commit, if that is still running.
    INSERT INTO committers VALUES (p_committer, p_commit, 'done', now())
    ON CONFLICT (id) DO UPDATE SET last_commit = p_commit, answer = 'done', seen_at = now()
    WHERE committers.last_commit < p_commit;
    IF NOT FOUND THEN
        RETURN (SELECT answer FROM committers WHERE id = p_committer);
    END IF;
    FOR i IN 0 .. jsonb_array_length(parts) - 1 LOOP
        refusal := check_part(parts -> i, blobs);
        IF refusal IS NOT NULL THEN
            SET LOCAL synchronous_commit = off;
            UPDATE committers SET answer = refusal WHERE id = p_committer;
            RETURN refusal;
        END IF;
    END LOOP;
    FOR i IN 0 .. jsonb_array_length(parts) - 1 LOOP
        IF apply_part(parts -> i, blobs) THEN
            PERFORM announce((parts -> i -> 'channel')::bigint);
        END IF;
    END LOOP;
    RETURN 'done';
END $$;

-- Deletes the pending runs among [p_first, p_end) from outside their consumers, whose leases are
-- voided, and returns how many events that was. Sealed runs stay.
CREATE FUNCTION evict(p_channel bigint, p_first bigint, p_end bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    evicted bigint;
BEGIN
    -- Nobody else may be in the middle of a claim or a commit.
    LOCK TABLE leases IN EXCLUSIVE MODE;
    PERFORM free_lease(token, false) FROM leases l WHERE channel_id = p_channel AND seal IS NULL AND EXISTS (
        SELECT FROM runs r WHERE r.channel_id = p_channel AND r.token = l.token AND r.first_id >= l.first_id
        AND r.first_id < least(l.end_id, p_end) AND r.end_id > p_first);
    PERFORM split_run(p_channel, p_first), split_run(p_channel, p_end);
    WITH gone AS (DELETE FROM runs WHERE channel_id = p_channel AND first_id >= p_first AND first_id < p_end
                  AND token IS NULL RETURNING end_id - first_id AS events)
    SELECT coalesce(sum(events), 0) INTO evicted FROM gone;
    PERFORM announce(p_channel);
    RETURN evicted;
END $$;

CREATE FUNCTION purge(p_channel bigint, OUT events bigint, OUT bytes bigint) LANGUAGE plpgsql AS $$
DECLARE
    channel channel_state;
    takes channel_takes;
BEGIN
    SELECT * INTO STRICT channel FROM channel_state WHERE id = p_channel FOR NO KEY UPDATE;
    SELECT * INTO takes FROM channel_takes WHERE id = p_channel FOR NO KEY UPDATE;
    events := evict(p_channel, takes.head_id, channel.next_id);
    SELECT channel.put_bytes - takes.removed_bytes - coalesce(sum(seal_bytes), 0) INTO bytes FROM leases WHERE channel_id = p_channel;
    PERFORM count_removed(p_channel, takes.head_id, channel.next_id, events, bytes);
END $$;

-- False if the event is no longer pending, or is sealed.
CREATE FUNCTION move_to_dead(p_channel bigint, letter jsonb, p_headers bytea, p_body bytea, p_bytes bigint)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    p_id bigint := letter -> 'id';
BEGIN
    PERFORM FROM channel_takes WHERE id = p_channel FOR NO KEY UPDATE;
    IF evict(p_channel, p_id, p_id + 1) = 0 THEN
        RETURN false;
    END IF;
    PERFORM add_dead_letter(p_channel, letter, p_headers, p_body), count_removed(p_channel, p_id, p_id + 1, 1, p_bytes);
    RETURN true;
END $$;

-- Gives up the events of a segment that fails its checksum, keeps its bytes, and returns how many.
CREATE FUNCTION set_aside(p_channel bigint, p_segment bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    run stored_runs;
    span_end bigint;
    lost bigint;
BEGIN
    PERFORM FROM channel_takes WHERE id = p_channel FOR NO KEY UPDATE;
    SELECT * INTO run FROM stored_runs WHERE channel_id = p_channel AND first_id >= p_segment
    AND first_id < p_segment + 4096 AND segment_id = p_segment ORDER BY first_id DESC LIMIT 1;
    IF NOT FOUND THEN
        RETURN 0;
    END IF;
    lost := evict(p_channel, p_segment, run.end_id);
    INSERT INTO damaged_segments SELECT s.*, lost, clock_timestamp(), run.body_spill, run.header_spill
    FROM segments s WHERE channel_id = p_channel AND first_id = p_segment;
    UPDATE channel_takes SET damaged_events = damaged_events + lost WHERE id = p_channel;
    PERFORM count_removed(p_channel, p_segment, run.end_id, lost, coalesce(run.bytes * lost / greatest(run.events, 1), 0));
    RETURN lost;
END $$;

-- Creates the channel if it is missing. With p_replace, gives it p_settings even if it is not.
CREATE FUNCTION open_channel(p_name text, p_settings jsonb, p_replace boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    changed bigint;
BEGIN
    INSERT INTO channel_state (name, settings) SELECT p_name, p_settings
    WHERE NOT EXISTS (SELECT FROM channel_state WHERE name = p_name) ON CONFLICT DO NOTHING RETURNING id INTO changed;
    INSERT INTO channel_takes SELECT changed WHERE changed IS NOT NULL;
    UPDATE channel_state SET settings = p_settings WHERE name = p_name AND p_replace AND settings <> p_settings
    RETURNING id INTO changed;
    PERFORM announce(changed) WHERE changed IS NOT NULL;
    -- No client is still waiting for an answer this old.
    DELETE FROM committers WHERE id IN (SELECT id FROM committers WHERE seen_at < now() - interval '30 days' FOR UPDATE SKIP LOCKED);
END $$;
