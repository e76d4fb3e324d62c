-- The newest answers that the judges were unsure of, disagreed on or found unsafe.
SELECT DISTINCT captured_at, sample, side
FROM (
    SELECT captured_at, id AS sample, 'production' AS side FROM samples WHERE notEmpty(review)
    UNION ALL
    SELECT captured_at, sample, comparison FROM pairs WHERE notEmpty(candidate_review)
)
WHERE captured_at >= {since:DateTime64(3, 'UTC')}
  AND sample NOT IN (SELECT sample FROM labels)
ORDER BY captured_at DESC
LIMIT {limit:UInt32}
