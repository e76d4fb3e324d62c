SELECT
    max(seen) > 0 AS used,
    argMax(final, (sent_at, final)) AS stopped,
    max(sent_at) AS last_heartbeat,
    (SELECT captured_at FROM samples ORDER BY captured_at DESC LIMIT 1) AS last_sample
FROM last_heartbeats FINAL
WHERE role = 'proxy'
