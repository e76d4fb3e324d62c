SELECT dropped AS reason, count() AS count, countIf(replayed) AS replayed
FROM samples FINAL
WHERE captured_at >= {since:DateTime64(3, 'UTC')}
GROUP BY reason
