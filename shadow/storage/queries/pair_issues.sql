-- For each category, the share of each side's judged answers in which a judge found it. An answer that
-- failed or got no score was not judged. It reads a comparison's first pairs, however old they are.
SELECT
    category,
    counts.1[category] / greatest(counts.3, 1) AS production,
    counts.2[category] / greatest(counts.4, 1) AS candidate
FROM (
    SELECT (
        CAST(sumMap(production_issues, arrayMap(_ -> 1, production_issues)), 'Map(String, UInt64)'),
        CAST(sumMap(candidate_issues, arrayMap(_ -> 1, candidate_issues)), 'Map(String, UInt64)'),
        countIf(production_scored OR notEmpty(production_issues)),
        countIf(candidate_scored OR notEmpty(candidate_issues))
    ) AS counts
    FROM (
        SELECT
            production_issues, candidate_issues,
            has(production_metrics.keys, 'score') AS production_scored,
            has(candidate_metrics.keys, 'score') AS candidate_scored
        FROM pairs FINAL
        WHERE comparison = {comparison:String} AND captured_at >= {since:DateTime64(3, 'UTC')} AND skipped = ''
          AND NOT has(candidate_metrics.keys, 'unjudged')
        ORDER BY captured_at
        LIMIT 50000
    )
)
ARRAY JOIN arrayDistinct(arrayConcat(mapKeys(counts.1), mapKeys(counts.2))) AS category
ORDER BY greatest(production, candidate) DESC, category
