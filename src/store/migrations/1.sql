-- An index for listings. Everything in it can be folded from the events.
CREATE TABLE runs (
    key     INTEGER PRIMARY KEY,
    id      TEXT NOT NULL UNIQUE,
    summary TEXT NOT NULL
) STRICT;

-- `hash` is this event's link in the run's chain of events, which docs/record.md defines.
CREATE TABLE events (
    run  INTEGER NOT NULL REFERENCES runs,
    seq  INTEGER NOT NULL,
    body TEXT NOT NULL,
    hash BLOB NOT NULL,
    PRIMARY KEY (run, seq)
) STRICT, WITHOUT ROWID;

CREATE TABLE blobs (
    hash TEXT PRIMARY KEY,
    text TEXT NOT NULL
) STRICT;

-- A chain of its own, in the order of `number`, which counts from 1 within the run.
CREATE TABLE transcripts (
    run      INTEGER NOT NULL REFERENCES runs,
    step     INTEGER NOT NULL,
    take     INTEGER NOT NULL,
    position INTEGER NOT NULL,
    body     TEXT NOT NULL,
    number   INTEGER NOT NULL,
    hash     BLOB NOT NULL,
    PRIMARY KEY (run, step, take, position),
    UNIQUE (run, number)
) STRICT;

-- One for each transaction: a signature over both chains, at the lengths `events` and `entries`,
-- and over `summary`, the hash of the run's row in the index.
CREATE TABLE seals (
    run       INTEGER NOT NULL REFERENCES runs,
    number    INTEGER NOT NULL,
    events    INTEGER NOT NULL,
    entries   INTEGER NOT NULL,
    summary   BLOB NOT NULL,
    key       BLOB NOT NULL,
    signature BLOB NOT NULL,
    PRIMARY KEY (run, number)
) STRICT, WITHOUT ROWID;

-- Whether the operator applied a run's changes or discarded them.
CREATE TABLE fates (
    run     INTEGER PRIMARY KEY REFERENCES runs,
    applied INTEGER NOT NULL
) STRICT;
