-- The pairs in which the candidate fell furthest below production. A failure or a failed grader scores 1.
WITH (metrics -> if(
    metrics['error'] = 1 OR metrics['hard_fail'] = 1 OR metrics['success'] = 0,
    1,
    coalesce(metrics['score'], 1 + 4 * metrics['success'])
)) AS soundness
SELECT sample
FROM pairs FINAL
WHERE comparison = {comparison:String} AND skipped = ''
  AND captured_at > now() - toIntervalDay({days:UInt32})
  AND soundness(candidate_metrics) < soundness(production_metrics)
ORDER BY soundness(candidate_metrics) - soundness(production_metrics), captured_at DESC
LIMIT {limit:UInt32}
