-- The messages that the turns of a conversation share. A row is one message, or a group of messages' ids.
-- `history` names one conversation on one UTC day, and begins with that day.
CREATE TABLE IF NOT EXISTS pieces (
    history String CODEC(ZSTD),
    id UInt64,
    day DateTime('UTC'),
    text String CODEC(ZSTD),
    members Array(UInt64) CODEC(ZSTD),
    format UInt8
) ENGINE = ReplacingMergeTree
PARTITION BY toDate(day)
ORDER BY (history, id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, index_granularity = 256;

ALTER TABLE transcripts
    ADD COLUMN IF NOT EXISTS history String CODEC(ZSTD),
    ADD COLUMN IF NOT EXISTS pieces Array(UInt64) CODEC(ZSTD),
    ADD COLUMN IF NOT EXISTS placeholders String CODEC(ZSTD);

ALTER TABLE envelopes
    ADD COLUMN IF NOT EXISTS history String CODEC(ZSTD),
    ADD COLUMN IF NOT EXISTS pieces Array(UInt64) CODEC(ZSTD),
    ADD COLUMN IF NOT EXISTS placeholders String CODEC(ZSTD);

-- The default codec cannot take back what base64 adds.
ALTER TABLE conversations MODIFY COLUMN entry String CODEC(ZSTD);
