-- How far back one has to go to pass a comparison's newest `count` pairs. No row if it has fewer.
SELECT captured_at AS at
FROM pairs
WHERE comparison = {comparison:String} AND (skipped = '' OR startsWith(skipped, 'candidate_'))
ORDER BY captured_at DESC
LIMIT 1 OFFSET {count:UInt32}
