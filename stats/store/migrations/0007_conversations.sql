-- The history of conversations that a server holds. Each entry is encrypted, under a key that the store lacks.

CREATE TABLE IF NOT EXISTS conversations (
    conversation String,
    id UInt64,
    sample String,
    expires_at DateTime64(3, 'UTC'),
    entry String,
    format UInt8
) ENGINE = ReplacingMergeTree
ORDER BY (conversation, id)
PARTITION BY toDate(expires_at)
TTL toDateTime(expires_at)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, index_granularity = 256, merge_with_ttl_timeout = 600;
