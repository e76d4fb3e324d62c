-- For each category, the share of each side's answers in which a judge found it. It reads a
-- comparison's first judged pairs, however old they are.
SELECT
    category,
    counts.1[category] / counts.3 AS production,
    counts.2[category] / counts.3 AS candidate
FROM (
    SELECT (
        CAST(sumMap(production_issues, arrayMap(_ -> 1, production_issues)), 'Map(String, UInt64)'),
        CAST(sumMap(candidate_issues, arrayMap(_ -> 1, candidate_issues)), 'Map(String, UInt64)'),
        count()
    ) AS counts
    FROM (
        SELECT production_issues, candidate_issues
        FROM pairs FINAL
        WHERE comparison = {comparison:String} AND captured_at >= {since:DateTime64(3, 'UTC')} AND skipped = ''
          AND NOT has(candidate_metrics.keys, 'unjudged')
        ORDER BY captured_at
        LIMIT 50000
    )
)
ARRAY JOIN arrayDistinct(arrayConcat(mapKeys(counts.1), mapKeys(counts.2))) AS category
ORDER BY greatest(production, candidate) DESC, category
