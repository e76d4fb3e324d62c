SELECT
    toUnixTimestamp64Milli(captured_at) / 1000,
    session,
    toLowCardinality(toJSONString(mapKeys(slices))), toJSONString(mapValues(slices)),
    toLowCardinality(toJSONString(mapKeys(production_metrics))), toJSONString(mapValues(production_metrics)),
    toLowCardinality(toJSONString(mapKeys(candidate_metrics))), toJSONString(mapValues(candidate_metrics))
FROM pairs FINAL
WHERE comparison = {comparison:String}
  AND captured_at >= {since:DateTime64(3, 'UTC')} AND captured_at < {until:DateTime64(3, 'UTC')}
  AND skipped = ''
ORDER BY captured_at, sample
LIMIT {limit:UInt64}
