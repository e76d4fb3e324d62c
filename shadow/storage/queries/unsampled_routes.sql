-- A proxy that was last heard from long before the others has been replaced, and had an older config.
WITH proxies AS (
    SELECT max(sent_at) AS last_heard, argMax(unsampled_routes, sent_at) AS routes
    FROM last_heartbeats FINAL
    WHERE role = 'proxy'
    GROUP BY boot_id
)
SELECT route, sum(counted) AS requests
FROM proxies
ARRAY JOIN mapKeys(routes) AS route, mapValues(routes) AS counted
WHERE last_heard >= (SELECT max(last_heard) FROM proxies) - toIntervalMinute(1)
GROUP BY route
ORDER BY requests DESC, route
LIMIT 100
