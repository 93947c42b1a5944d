-- Each audience has keys of its own, so that no write can touch or reveal another's entry.
CREATE TABLE IF NOT EXISTS entries (
    key     TEXT NOT NULL,
    level   INTEGER NOT NULL,
    scope   TEXT NOT NULL,
    -- Runs that started before this microsecond aren't in the audience.
    since   INTEGER NOT NULL,
    author  TEXT NOT NULL,
    -- The hub or the operator wrote it, so no agent may change it.
    fixed   INTEGER NOT NULL,
    -- Both in milliseconds.
    written INTEGER NOT NULL,
    expires INTEGER,
    value   TEXT NOT NULL,
    PRIMARY KEY (key, level, scope, since)
) STRICT;

CREATE INDEX IF NOT EXISTS by_expiry ON entries (expires);
CREATE INDEX IF NOT EXISTS by_audience ON entries (level, scope);
