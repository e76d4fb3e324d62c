SELECT DISTINCT captured_at, id AS sample, 'production' AS side
FROM samples
ARRAY JOIN keys AS key
WHERE captured_at >= {since:DateTime64(3, 'UTC')}
  AND key IN (SELECT key FROM feedback FINAL WHERE NOT up)
  AND id NOT IN (SELECT sample FROM labels WHERE side = 'production')
ORDER BY captured_at DESC
LIMIT {limit:UInt32}
