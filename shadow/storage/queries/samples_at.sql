SELECT *
FROM samples FINAL
PREWHERE captured_at IN (SELECT fromUnixTimestamp64Milli(arrayJoin({times:Array(Int64)}), 'UTC'))
  AND id IN {samples:Array(String)}
