-- The newest answers that the judges were unsure of, disagreed on or found unsafe.
SELECT DISTINCT captured_at, sample, side
FROM (
    (
        SELECT captured_at, id AS sample, 'production' AS side
        FROM samples
        WHERE captured_at >= {since:DateTime64(3, 'UTC')} AND notEmpty(review)
        ORDER BY captured_at DESC
        LIMIT 5000
    )
    UNION ALL
    (
        SELECT captured_at, sample, comparison
        FROM pairs
        WHERE captured_at >= {since:DateTime64(3, 'UTC')} AND notEmpty(candidate_review)
        ORDER BY captured_at DESC
        LIMIT 5000
    )
)
WHERE (sample, side) NOT IN (SELECT sample, side FROM labels)
ORDER BY captured_at DESC
LIMIT {limit:UInt32}
