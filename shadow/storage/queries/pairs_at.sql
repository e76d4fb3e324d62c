SELECT *
FROM pairs FINAL
PREWHERE comparison = {comparison:String}
  AND captured_at IN (SELECT fromUnixTimestamp64Milli(arrayJoin({times:Array(Int64)}), 'UTC'))
  AND sample IN {samples:Array(String)}
