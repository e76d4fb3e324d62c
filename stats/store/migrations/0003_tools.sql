-- Text in these tables carries its own expiry. The engine deletes lazily, so queries filter too.

CREATE TABLE IF NOT EXISTS tool_calls (
    sample String,
    id String,
    expires_at DateTime64(3, 'UTC'),
    message String CODEC(ZSTD)
) ENGINE = ReplacingMergeTree
PARTITION BY toDate(expires_at)
ORDER BY (sample, id)
TTL toDateTime(expires_at)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, index_granularity = 64, merge_with_ttl_timeout = 600;

-- Not synced: a replay that a crash interrupts begins again under another id.
CREATE TABLE IF NOT EXISTS tool_steps (
    replay String,
    at DateTime64(6, 'UTC'),
    id String,
    sample String,
    expires_at DateTime64(3, 'UTC'),
    step String CODEC(ZSTD),
    format UInt8
) ENGINE = ReplacingMergeTree
PARTITION BY toDate(expires_at)
ORDER BY (replay, at, id)
TTL toDateTime(expires_at)
SETTINGS index_granularity = 64, merge_with_ttl_timeout = 600;

CREATE TABLE IF NOT EXISTS recorders (
    boot_id String,
    partition UInt32,
    lost UInt64,
    role String,
    started_at DateTime64(3, 'UTC'),
    first_at SimpleAggregateFunction(min, DateTime64(3, 'UTC')),
    last_at SimpleAggregateFunction(max, DateTime64(3, 'UTC')),
    watermark SimpleAggregateFunction(max, DateTime64(3, 'UTC')),
    partitions SimpleAggregateFunction(max, UInt32),
    final SimpleAggregateFunction(max, Bool),
    untied SimpleAggregateFunction(max, UInt64)
) ENGINE = AggregatingMergeTree
ORDER BY (boot_id, partition, lost, role, started_at)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS envelopes (
    captured_at DateTime64(3, 'UTC'),
    sample String,
    expires_at DateTime64(3, 'UTC'),
    envelope String CODEC(ZSTD),
    format UInt8,
    INDEX by_sample sample TYPE bloom_filter(0.001)
) ENGINE = ReplacingMergeTree
PARTITION BY toDate(captured_at)
ORDER BY (captured_at, sample)
TTL toDateTime(expires_at)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, index_granularity = 256;

-- Every verdict sums these, and reading one out of a map reads the whole map.
ALTER TABLE pairs
    ADD COLUMN IF NOT EXISTS steps Array(UInt32) MATERIALIZED arrayMap(count -> toUInt32(ifNull(count, 0)), [
        candidate_metrics['steps_reused'],
        candidate_metrics['steps_rerun'],
        candidate_metrics['steps_diverged'],
        candidate_metrics['steps_stand_ins'],
        production_metrics['steps_live']
    ]);
