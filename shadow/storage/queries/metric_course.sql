-- One metric's mean at each step: production's in one slice, both sides' in a comparison, or users' thumbs.
WITH
    {since:DateTime64(3, 'UTC')} AS since,
    {until:DateTime64(3, 'UTC')} AS until
SELECT
    toStartOfInterval(time, toIntervalSecond({step:UInt32})) AS at,
    count() AS answers,
    avg(own) AS value,
    avg(reference) AS production
FROM (
    SELECT captured_at AS time, metrics[{metric:String}] AS own, NULL AS reference
    FROM samples FINAL
    WHERE {comparison:String} = '' AND captured_at BETWEEN since AND until
      AND ({slice:String} = '' OR {slice:String} = arrayStringConcat(
          arrayMap(
              name -> concat(name, '=', slices[name]),
              arraySort(arrayFilter(name -> NOT has({ignored:Array(String)}, name), mapKeys(slices)))
          ),
          ', '
      ))
    UNION ALL
    SELECT captured_at, candidate_metrics[{metric:String}], production_metrics[{metric:String}]
    FROM pairs FINAL
    WHERE comparison = {comparison:String} AND captured_at BETWEEN since AND until
    UNION ALL
    SELECT at, toFloat64(NOT up), NULL
    FROM feedback FINAL
    WHERE {metric:String} = 'thumbs_down' AND at BETWEEN since AND until
)
WHERE own IS NOT NULL
GROUP BY at
ORDER BY at
