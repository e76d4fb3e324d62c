SELECT
    sum(seen) AS seen,
    sum(sampled) AS sampled,
    sum(queued) AS queued,
    sumMap(dropped) AS dropped
FROM (
    SELECT max(seen) AS seen, max(sampled) AS sampled, max(queued) AS queued, maxMap(dropped) AS dropped
    FROM last_heartbeats
    WHERE role = 'proxy'
    GROUP BY boot_id
)
