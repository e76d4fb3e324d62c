-- Both sides' means over a comparison's first pairs. A failed answer scores 1.
SELECT
    side.1 AS side_name,
    count() AS pairs,
    avgIf(if(side.2['error'] = 1, 1, coalesce(side.2['score'], 1 + 4 * side.2['success'])), is_judged) AS quality,
    count(coalesce(side.2['score'], side.2['success'])) > 0 AS scored,
    avg(side.2['cost']) AS cost,
    avg(side.2['latency']) AS latency
FROM (
    SELECT production_metrics, candidate_metrics, NOT has(mapKeys(candidate_metrics), 'unjudged') AS is_judged
    FROM pairs FINAL
    WHERE comparison = {comparison:String} AND skipped = ''
    ORDER BY captured_at
    LIMIT {limit:UInt64}
)
ARRAY JOIN [('production', production_metrics), ('candidate', candidate_metrics)] AS side
GROUP BY side_name
