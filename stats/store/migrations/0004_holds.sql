-- `thread` places a sample that has no session in its conversation. `unscored` is why the judges left a score out.
ALTER TABLE samples ADD COLUMN IF NOT EXISTS thread String;

ALTER TABLE pairs
    ADD COLUMN IF NOT EXISTS thread String,
    ADD COLUMN IF NOT EXISTS unscored LowCardinality(String);

-- The last heartbeat to arrive replaces the others, whatever time it claims: a clock may have run fast.
CREATE TABLE IF NOT EXISTS last_heartbeats AS heartbeats
ENGINE = ReplacingMergeTree
ORDER BY (boot_id, partition)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

INSERT INTO last_heartbeats SELECT * FROM heartbeats FINAL;
