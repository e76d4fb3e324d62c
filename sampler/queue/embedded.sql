CREATE TABLE IF NOT EXISTS messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    -- Null once the message has expired, and for heartbeats, which hold no user's text and never do.
    sent_at REAL,
    -- Set for heartbeats alone.
    boot_id TEXT,
    data BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS messages_by_boot ON messages (boot_id);
CREATE INDEX IF NOT EXISTS messages_by_age ON messages (sent_at);

CREATE TABLE IF NOT EXISTS dead_letters (
    id TEXT PRIMARY KEY,
    reason TEXT NOT NULL,
    failed_at REAL NOT NULL,
    partition INTEGER NOT NULL,
    size INTEGER NOT NULL,
    sample_id TEXT,
    captured_at REAL,
    data BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS dead_letters_by_age ON dead_letters (failed_at);

PRAGMA user_version = 1;
