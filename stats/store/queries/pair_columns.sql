SELECT
    toUnixTimestamp64Milli(captured_at) / 1000,
    session,
    toJSONString(slices),
    toJSONString(production_metrics),
    toJSONString(candidate_metrics)
FROM pairs FINAL
WHERE comparison = {comparison:String}
  AND captured_at >= {since:DateTime64(3, 'UTC')} AND captured_at < {until:DateTime64(3, 'UTC')}
  AND skipped = ''
ORDER BY captured_at, sample
LIMIT {limit:UInt64}
