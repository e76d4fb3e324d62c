-- Keys and partitions derive from capture time, so a redelivered sample replaces itself. Read with FINAL.
-- A metric that nobody measured is absent from its map, and reads as NULL.

CREATE TABLE IF NOT EXISTS samples (
    captured_at DateTime64(3, 'UTC'),
    id String,
    dropped LowCardinality(String),
    replayed Bool,
    session String,
    production_version LowCardinality(String),
    panel LowCardinality(String),
    keys Array(String),
    slices Map(LowCardinality(String), LowCardinality(String)),
    outcome LowCardinality(String),
    metrics Map(LowCardinality(String), Nullable(Float64)),
    issues Array(LowCardinality(String)),
    review Array(LowCardinality(String)),
    INDEX by_id id TYPE bloom_filter(0.001),
    INDEX by_session session TYPE bloom_filter(0.001),
    INDEX by_key keys TYPE bloom_filter(0.001)
) ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(captured_at)
ORDER BY (captured_at, id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS pairs (
    comparison LowCardinality(String),
    captured_at DateTime64(3, 'UTC'),
    sample String,
    skipped LowCardinality(String),
    session String,
    slices Map(LowCardinality(String), LowCardinality(String)),
    production_outcome LowCardinality(String),
    production_metrics Map(LowCardinality(String), Nullable(Float64)),
    production_issues Array(LowCardinality(String)),
    candidate_outcome LowCardinality(String),
    candidate_metrics Map(LowCardinality(String), Nullable(Float64)),
    candidate_issues Array(LowCardinality(String)),
    candidate_review Array(LowCardinality(String)),
    hard_fails Array(LowCardinality(String)),
    INDEX by_sample sample TYPE bloom_filter(0.001)
) ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(captured_at)
ORDER BY (comparison, captured_at, sample)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS transcripts (
    captured_at DateTime64(3, 'UTC'),
    sample String,
    side LowCardinality(String),
    task String CODEC(ZSTD),
    answer String CODEC(ZSTD),
    scorecard String CODEC(ZSTD),
    format UInt8,
    INDEX by_sample sample TYPE bloom_filter(0.001)
) ENGINE = ReplacingMergeTree
PARTITION BY toDate(captured_at)
ORDER BY (captured_at, sample, side)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, index_granularity = 256;

CREATE TABLE IF NOT EXISTS judgements (
    captured_at DateTime64(3, 'UTC'),
    sample String,
    side LowCardinality(String),
    judge LowCardinality(String),
    position UInt8,
    scores Map(LowCardinality(String), Nullable(UInt8)),
    confidence LowCardinality(String),
    abstained Bool,
    audited Bool,
    INDEX by_sample sample TYPE bloom_filter(0.001)
) ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(captured_at)
ORDER BY (captured_at, sample, side, judge)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS comparisons (
    id String,
    registered_at DateTime64(3, 'UTC'),
    definition String,
    format UInt8
) ENGINE = ReplacingMergeTree(registered_at)
ORDER BY id
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS heartbeats (
    boot_id String,
    partition UInt32,
    partitions UInt32,
    role LowCardinality(String),
    sent_at DateTime64(3, 'UTC'),
    watermark DateTime64(3, 'UTC'),
    seen UInt64,
    sampled UInt64,
    queued UInt64,
    dropped Map(LowCardinality(String), UInt64),
    production_version String,
    final Bool
) ENGINE = ReplacingMergeTree(sent_at)
ORDER BY (boot_id, partition)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS drops (
    boot_id String,
    reason LowCardinality(String),
    at DateTime64(3, 'UTC'),
    total UInt64
) ENGINE = ReplacingMergeTree
ORDER BY (boot_id, reason, at)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS spend (
    minute DateTime64(3, 'UTC'),
    boot_id String,
    spender LowCardinality(String),
    role LowCardinality(String),
    calls UInt64,
    failures UInt64,
    tokens UInt64,
    dollars Float64,
    estimated_dollars Float64
) ENGINE = ReplacingMergeTree(calls)
PARTITION BY toYYYYMM(minute)
ORDER BY (minute, boot_id, role, spender)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS events (
    kind LowCardinality(String),
    subject String,
    at DateTime64(6, 'UTC'),
    body String CODEC(ZSTD),
    format UInt8
) ENGINE = ReplacingMergeTree
ORDER BY (kind, subject, at)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS feedback (
    key String,
    at DateTime64(3, 'UTC'),
    up Bool
) ENGINE = ReplacingMergeTree(at)
ORDER BY key
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS labels (
    sample String,
    side String,
    labeller String,
    at DateTime64(3, 'UTC'),
    scores Map(LowCardinality(String), UInt8),
    should_refuse Bool
) ENGINE = ReplacingMergeTree(at)
ORDER BY (sample, side, labeller)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
