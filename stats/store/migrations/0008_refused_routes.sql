-- The calls that each sealed candidate was refused. A row holds one process's running totals for one route.
CREATE TABLE IF NOT EXISTS refused_routes (
    candidate String,
    scheme String,
    host String,
    port UInt32,
    route String,
    obstacle String,
    boot_id String,
    calls UInt64,
    in_replays UInt64,
    at DateTime64(3, 'UTC')
) ENGINE = ReplacingMergeTree(at)
ORDER BY (candidate, scheme, host, port, route, obstacle, boot_id)
TTL toDateTime(at) + INTERVAL 7 DAY;
