SELECT captured_at, id AS sample, 'production' AS side
FROM samples
WHERE captured_at >= {since:DateTime64(3, 'UTC')}
  AND arrayExists(key -> key IN (SELECT key FROM feedback FINAL WHERE NOT up), keys)
  AND id NOT IN (SELECT sample FROM labels WHERE side = 'production')
ORDER BY captured_at DESC
LIMIT {limit:UInt32}
