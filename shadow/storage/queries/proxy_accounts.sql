-- What each proxy has vouched for. Every sample that it had queued by a heartbeat is finished once all
-- partitions have passed that heartbeat.
SELECT
    max(sent_at) AS last_heard,
    max(final) AS stopped,
    if(count() >= max(partitions), min(queued), 0) AS vouched_for,
    toUInt64(greatest(toInt64(max(sampled)) - toInt64(arraySum(mapValues(maxMap(dropped)))), 0)) AS not_dropped
FROM last_heartbeats FINAL
WHERE role = 'proxy'
GROUP BY boot_id
