-- Format 1 on PostgreSQL. Id ranges are half-open: [first_id, end_id).
--
-- Locks are taken channel by channel in order of id: its `channel_state` row for a put, then its
-- `channel_takes` row for anything that removes events. They are two rows so that producers and
-- consumers do not wait for one another's syncs.

CREATE SCHEMA IF NOT EXISTS forebay;
SET LOCAL search_path = forebay;

CREATE TABLE format (version integer NOT NULL);
INSERT INTO format VALUES (1);

CREATE TABLE channel_state (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name        text NOT NULL UNIQUE,
    settings    jsonb NOT NULL,
    next_id     bigint NOT NULL DEFAULT 1,
    put_bytes   bigint NOT NULL DEFAULT 0,
    finished    boolean NOT NULL DEFAULT false,
    last_put_at timestamptz
) WITH (fillfactor = 10);

CREATE TABLE channel_takes (
    id             bigint PRIMARY KEY,
    head_id        bigint NOT NULL DEFAULT 1, -- every id below is gone; scans start here, past dead rows
    removed_events bigint NOT NULL DEFAULT 0,
    removed_bytes  bigint NOT NULL DEFAULT 0,
    dropped_events bigint NOT NULL DEFAULT 0,
    damaged_events bigint NOT NULL DEFAULT 0,
    wants_room     boolean NOT NULL DEFAULT false, -- a put was refused since events were last removed
    last_take_at   timestamptz,
    last_error     text
) WITH (fillfactor = 10);

-- As in SQLite, except that one checksum covers the row and its spills, and not its ids.
CREATE TABLE segments (
    channel_id  bigint,
    first_id    bigint,
    events      bigint NOT NULL,
    bytes       bigint NOT NULL,
    enqueued_at timestamptz NOT NULL,
    spills      integer NOT NULL,
    checksum    bigint NOT NULL,
    ends        bytea NOT NULL,
    header_of   bytea NOT NULL,
    header_sets bytea NOT NULL,
    bodies      bytea NOT NULL,
    PRIMARY KEY (channel_id, first_id)
);
CREATE TABLE payload_spill (
    channel_id bigint,
    id         bigint,
    body       bytea NOT NULL,
    PRIMARY KEY (channel_id, id)
);
CREATE TABLE header_spill (
    channel_id bigint,
    id         bigint,
    position   integer,
    name       bytea NOT NULL,
    value      bytea NOT NULL,
    PRIMARY KEY (channel_id, id, position)
);
-- Most events are deleted within moments, so compressing them would be wasted.
ALTER TABLE segments ALTER bodies SET STORAGE EXTERNAL, ALTER ends SET STORAGE EXTERNAL;
ALTER TABLE payload_spill ALTER body SET STORAGE EXTERNAL;

-- The pending ids. A run lies within one segment, and is split when only part of it is leased.
CREATE TABLE runs (
    channel_id bigint,
    first_id   bigint,
    end_id     bigint NOT NULL,
    segment_id bigint NOT NULL,                -- its segment's first_id
    token      bigint,                         -- its lease
    attempts   integer NOT NULL DEFAULT 0,
    alone      boolean NOT NULL DEFAULT false, -- its events were in a batch that crashed
    PRIMARY KEY (channel_id, first_id)
) WITH (fillfactor = 50);

-- A sealed batch that nobody holds is a lease that has expired, and that is only ever taken over whole.
CREATE TABLE leases (
    token      bigint PRIMARY KEY,
    channel_id bigint NOT NULL,
    first_id   bigint NOT NULL,
    end_id     bigint NOT NULL,
    events     bigint NOT NULL,
    expires_at timestamptz NOT NULL,
    seal       text,
    seal_bytes bigint,
    sealed_at  timestamptz
);
CREATE INDEX ON leases (channel_id, first_id);

CREATE TABLE channel_checkpoints (
    channel_id bigint,
    name       text,
    updated_at timestamptz NOT NULL,
    value      bytea NOT NULL,
    PRIMARY KEY (channel_id, name)
);

CREATE TABLE dead_events (
    channel_id  bigint,
    id          bigint,
    enqueued_at timestamptz NOT NULL,
    dead_at     timestamptz NOT NULL,
    attempts    integer NOT NULL,
    reason      text NOT NULL,
    headers     bytea NOT NULL, -- JSON
    body        bytea NOT NULL,
    PRIMARY KEY (channel_id, id)
);

CREATE TABLE damaged_segments (
    LIKE segments,
    lost_events  bigint NOT NULL,
    found_at     timestamptz NOT NULL,
    body_spill   bytea,
    header_spill bytea[]
);

-- Each client numbers its commits. One that is sent again, because its reply was lost, finds its
-- number here and gets the same answer.
CREATE TABLE committers (
    id          bigint PRIMARY KEY,
    last_commit bigint NOT NULL,
    answer      text NOT NULL,
    seen_at     timestamptz NOT NULL
) WITH (fillfactor = 10);

CREATE FUNCTION refuse_outside_write() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- Not a WHEN clause, which the server would parse again for every statement.
    IF current_setting('forebay.is_writer', true) = 'on' THEN
        RETURN NULL;
    END IF;
    RAISE 'only Forebay writes this store: use forebay put, take, purge or dead';
END $$;

DO $$
DECLARE
    each_table text;
BEGIN
    FOR each_table IN SELECT tablename FROM pg_tables WHERE schemaname = 'forebay' LOOP
        EXECUTE format('CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %I
                        EXECUTE FUNCTION refuse_outside_write()', each_table);
    END LOOP;
END $$;
