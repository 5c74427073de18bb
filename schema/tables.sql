-- Format 1. Times are milliseconds since the Unix epoch. Id ranges are half-open: [first, end).
--
-- An event's "key" is (channel id << 48) + event id. Using it as the rowid keeps each channel's
-- rows together and in order without an index, which would cost every commit another page.

CREATE TABLE store_settings (
    id             INTEGER PRIMARY KEY CHECK (id = 1),
    disk_limit     INTEGER, -- bytes, for all of the store's files together
    min_free_space INTEGER  -- bytes that puts leave free on the file system
);
INSERT INTO store_settings (id) VALUES (1);

-- One row per channel, so that opening a channel and checking its limits never scan.
CREATE TABLE channel_state (
    id                INTEGER PRIMARY KEY,
    name              TEXT NOT NULL UNIQUE,
    kind              TEXT NOT NULL,              -- 'durable' or 'spillable'
    max_events        INTEGER,
    max_bytes         INTEGER,
    memory_events     INTEGER,
    memory_bytes      INTEGER NOT NULL,
    events_per_second INTEGER,
    bytes_per_second  INTEGER,
    spill_after_ms    INTEGER,
    sync_takes        INTEGER NOT NULL,
    drop_oldest       INTEGER NOT NULL,
    max_attempts      INTEGER,
    head_id           INTEGER NOT NULL DEFAULT 1, -- every id below this is gone
    next_id           INTEGER NOT NULL DEFAULT 1,
    reserved_id       INTEGER NOT NULL DEFAULT 1, -- ids below this may have been used in memory
    put_events        INTEGER NOT NULL DEFAULT 0,
    put_bytes         INTEGER NOT NULL DEFAULT 0,
    removed_events    INTEGER NOT NULL DEFAULT 0, -- taken, dead-lettered, dropped, purged or damaged
    removed_bytes     INTEGER NOT NULL DEFAULT 0,
    dropped_events    INTEGER NOT NULL DEFAULT 0,
    damaged_events    INTEGER NOT NULL DEFAULT 0,
    dead_events       INTEGER NOT NULL DEFAULT 0, -- dead letters held now
    finished          INTEGER NOT NULL DEFAULT 0,
    generation        INTEGER NOT NULL DEFAULT 0, -- rises when someone but the consumer removes events
    last_put_at       INTEGER,
    last_take_at      INTEGER,
    last_error        TEXT
);

-- Consecutive events of one channel. A row is never rewritten: it is deleted once all its events
-- are gone. An event with a spilled body or header has a segment to itself.
CREATE TABLE segments (
    key         INTEGER PRIMARY KEY, -- of the last event
    events      INTEGER NOT NULL,
    bytes       INTEGER NOT NULL,    -- sum of the events' sizes, spills included
    enqueued_at INTEGER NOT NULL,
    spills      INTEGER NOT NULL,    -- 1: see payload_spill; 2: see header_spill; 3: both
    checksum    INTEGER NOT NULL,    -- CRC-32 of every other column
    ends        BLOB NOT NULL,       -- per event, where its body ends in `bodies`: u16, little-endian
    header_of   BLOB NOT NULL,       -- per event, its index in `header_sets`: u16; empty if all are 0
    header_sets TEXT NOT NULL,       -- JSON array of objects; the first is always {}
    bodies      BLOB NOT NULL
);

-- Bodies over 16 KiB.
CREATE TABLE payload_spill (
    key      INTEGER PRIMARY KEY,
    checksum INTEGER NOT NULL,
    body     BLOB NOT NULL
);

-- Headers whose name or value is over 16 KiB.
CREATE TABLE header_spill (
    key      INTEGER NOT NULL,
    position INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    name     TEXT NOT NULL,
    value    TEXT NOT NULL,
    PRIMARY KEY (key, position)
);

-- Ids above a channel's head that are gone. Ranges never touch one another or the head.
CREATE TABLE gone_ranges (
    first_key INTEGER PRIMARY KEY,
    end_key   INTEGER NOT NULL
);

CREATE TABLE channel_checkpoints (
    channel_id INTEGER NOT NULL,
    name       TEXT NOT NULL,
    updated_at INTEGER NOT NULL,
    value      BLOB NOT NULL,
    PRIMARY KEY (channel_id, name)
) WITHOUT ROWID;

CREATE TABLE seals (
    first_key INTEGER PRIMARY KEY,
    name      TEXT NOT NULL,
    sealed_at INTEGER NOT NULL,
    bytes     INTEGER NOT NULL,
    ids       TEXT NOT NULL -- JSON array of [first, end]
);

-- Kept only for channels with `max_attempts`: failures so far, and the batches that are leased now.
CREATE TABLE attempts (
    key      INTEGER PRIMARY KEY,
    attempts INTEGER NOT NULL,
    alone    INTEGER NOT NULL -- 1: it was in a batch that crashed, so it is delivered singly
);
CREATE TABLE open_leases (
    first_key INTEGER PRIMARY KEY,
    ids       TEXT NOT NULL -- JSON array of [first, end]
);

CREATE TABLE dead_events (
    key         INTEGER PRIMARY KEY,
    enqueued_at INTEGER NOT NULL,
    dead_at     INTEGER NOT NULL,
    attempts    INTEGER NOT NULL,
    reason      TEXT NOT NULL,
    retry       INTEGER NOT NULL DEFAULT 0, -- 1: the owner of this spillable channel is asked to retry it
    checksum    INTEGER NOT NULL, -- CRC-32 of key, headers and body
    headers     TEXT NOT NULL,
    body        BLOB NOT NULL
);

-- Segments that failed their checksum, moved here as they were found.
CREATE TABLE damaged_segments (
    id           INTEGER PRIMARY KEY,
    channel      TEXT NOT NULL,
    first_id     INTEGER NOT NULL,
    last_id      INTEGER NOT NULL,
    events       INTEGER NOT NULL, -- how many were still pending
    found_at     INTEGER NOT NULL,
    cause        TEXT NOT NULL,
    ends         BLOB,
    header_of    BLOB,
    header_sets  BLOB,
    header_spill BLOB,
    bodies       BLOB              -- the spilled body, if there was one
);

-- The last run of a job in this store, and its tasks.
CREATE TABLE job_run (
    id         INTEGER PRIMARY KEY CHECK (id = 1),
    token      TEXT NOT NULL,    -- random; part of the run's channel and file names
    run_id     TEXT,             -- the operator's name for the run
    stage      TEXT NOT NULL,    -- 'planned', 'running', 'delivered' or 'finished'
    started_at INTEGER NOT NULL,
    identity   TEXT NOT NULL,    -- JSON: what must not change on resume; holds no secret
    watermarks TEXT NOT NULL     -- JSON: where incremental sources start, and end once it is finished
);
CREATE TABLE job_tasks (
    id       INTEGER PRIMARY KEY,
    content  INTEGER NOT NULL,           -- index in the job's `content`
    channel  TEXT NOT NULL,
    source   TEXT NOT NULL,              -- JSON, from the reader
    target   TEXT NOT NULL,              -- JSON, from the writer
    columns  TEXT NOT NULL,              -- JSON array of names; empty if the source has none
    done     INTEGER NOT NULL DEFAULT 0,
    events   INTEGER NOT NULL DEFAULT 0, -- rows that crossed the channel, once done
    bytes    INTEGER NOT NULL DEFAULT 0,
    filtered INTEGER NOT NULL DEFAULT 0, -- rows that transformers left out, once done
    position BLOB                        -- the writer's last checkpoint, once done
);
