SELECT
    sum(judge_calls) AS judge_calls,
    sum(judge_dollars) AS judge_dollars,
    sum(candidate_calls) AS candidate_calls,
    sum(candidate_dollars) AS candidate_dollars,
    sum(unpriced_calls) AS unpriced_calls
FROM pairs FINAL
WHERE comparison = {comparison:String} AND captured_at >= {since:DateTime64(3, 'UTC')} AND skipped = ''
