WITH metrics[{metric:String}] AS value, {sign:Int8} * (value - {limit:Float64}) > 0 AS is_past
SELECT
    count() AS count,
    avg(value) AS mean,
    quantileExact({level:Float64})(value) AS percentile,
    countIf(is_past) AS past,
    minIf(captured_at, assumeNotNull(is_past)) AS first
FROM samples FINAL
WHERE captured_at >= {since:DateTime64(3, 'UTC')} AND captured_at < {until:DateTime64(3, 'UTC')}
  AND value IS NOT NULL
