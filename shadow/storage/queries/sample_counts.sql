-- An unjudged sample was put to the judges, and got no score on any dimension.
SELECT
    dropped AS reason,
    count() AS count,
    countIf(replayed) AS replayed,
    countIf(has(review, 'unscored') AND NOT has(metrics.keys, 'score')) AS unjudged
FROM samples FINAL
WHERE captured_at >= {since:DateTime64(3, 'UTC')}
GROUP BY reason
