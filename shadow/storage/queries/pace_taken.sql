-- A row that was skipped for any other reason says nothing of its pace.
SELECT multiIf(skipped = 'thinned', 'thinned', has(candidate_metrics.keys, 'unjudged'), 'unjudged', 'judged') AS pace
FROM pairs FINAL
WHERE comparison = {comparison:String}
  AND captured_at BETWEEN {since:DateTime64(3, 'UTC')} AND {until:DateTime64(3, 'UTC')}
  AND (sample = {sample:String} OR (session != '' AND session = {session:String}))
  AND (skipped IN ('', 'thinned', 'gateway_fault') OR startsWith(skipped, 'candidate_'))
ORDER BY captured_at DESC
LIMIT 1
