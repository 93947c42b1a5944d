-- An index for listings. Everything in it can be folded from the events.
CREATE TABLE runs (
    key     INTEGER PRIMARY KEY,
    id      TEXT NOT NULL UNIQUE,
    summary TEXT NOT NULL
) STRICT;

-- `hash` is the SHA-256 of the previous event's hash and this one's `body`, as stored.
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

CREATE TABLE transcripts (
    run      INTEGER NOT NULL REFERENCES runs,
    step     INTEGER NOT NULL,
    take     INTEGER NOT NULL,
    position INTEGER NOT NULL,
    body     TEXT NOT NULL,
    PRIMARY KEY (run, step, take, position)
) STRICT;
