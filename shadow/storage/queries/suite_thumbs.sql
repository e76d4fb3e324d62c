-- The newest of production's answers that a user gave a thumbs down.
SELECT id AS sample
FROM samples FINAL
ARRAY JOIN keys AS key
WHERE captured_at > now() - toIntervalDay({days:UInt32})
  AND key IN (SELECT key FROM feedback FINAL WHERE NOT up)
ORDER BY captured_at DESC
LIMIT 1 BY sample
LIMIT {limit:UInt32}
