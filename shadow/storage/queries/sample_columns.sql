SELECT
    toUnixTimestamp64Milli(captured_at) / 1000,
    session,
    thread,
    toLowCardinality(toJSONString(mapKeys(slices))), toJSONString(mapValues(slices)),
    toLowCardinality(toJSONString(mapKeys(metrics))), toJSONString(mapValues(metrics)),
    '[]' AS no_keys, '[]' AS no_values
FROM samples FINAL
WHERE panel = {panel:String}
  AND captured_at >= {since:DateTime64(3, 'UTC')} AND captured_at < {until:DateTime64(3, 'UTC')}
  AND outcome != ''
ORDER BY captured_at, id
LIMIT {limit:UInt64}
