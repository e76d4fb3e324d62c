SELECT toUnixTimestamp64Milli(at) / 1000, toUInt8(NOT up)
FROM feedback FINAL
WHERE at >= {since:DateTime64(3, 'UTC')} AND at < {until:DateTime64(3, 'UTC')}
ORDER BY at, key
LIMIT {limit:UInt64}
