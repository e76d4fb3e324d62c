SELECT
    toUInt64(sum(ifNull(candidate_metrics['judge_calls'], 0))) AS judge_calls,
    sum(ifNull(candidate_metrics['judge_cost'], 0)) AS judge_dollars,
    count() + countIf(has(candidate_metrics.keys, 'control:error')) AS candidate_calls,
    sum(ifNull(candidate_metrics['cost'], 0) + ifNull(candidate_metrics['control:cost'], 0)) AS candidate_dollars,
    toUInt64(
        sumIf(ifNull(candidate_metrics['judge_calls'], 0), NOT has(candidate_metrics.keys, 'judge_cost'))
        + countIf(NOT has(candidate_metrics.keys, 'cost') AND ifNull(candidate_metrics['error'], 0) = 0)
    ) AS unpriced_calls
FROM pairs FINAL
WHERE comparison = {comparison:String} AND captured_at >= {since:DateTime64(3, 'UTC')} AND skipped = ''
