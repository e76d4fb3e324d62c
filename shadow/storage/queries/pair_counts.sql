SELECT
    skipped AS reason, count() AS count, min(captured_at) AS first, max(captured_at) AS last,
    countIf(has(candidate_metrics.keys, 'request_rebuilt')) AS rebuilt,
    -- A sample gets its slices when it is read, which is just before the draw that may thin it.
    countIf(slices.size0 > 0) AS read
FROM pairs FINAL
WHERE comparison = {comparison:String} AND captured_at >= {since:DateTime64(3, 'UTC')}
GROUP BY reason
