-- The routes that spoiled replays come first.
SELECT candidate, scheme, host, port, route, obstacle, calls, in_replays
FROM (
    SELECT candidate, scheme, host, port, route, obstacle, calls AS own_calls, in_replays AS own_in_replays
    FROM refused_routes FINAL
    WHERE at >= {since:DateTime64(3, 'UTC')} AND candidate IN {candidates:Array(String)}
)
GROUP BY candidate, scheme, host, port, route, obstacle
ORDER BY (sum(own_in_replays) AS in_replays) DESC, (sum(own_calls) AS calls) DESC, host, route
LIMIT 200 BY candidate
