-- Each slice's share of production's week, over the kinds of request that this comparison is sent.
-- An earlier version's models are no part of the traffic.
WITH never_sent AS (
    SELECT label.1 AS slice, label.2 AS value
    FROM pairs FINAL
    ARRAY JOIN arrayZip(mapKeys(slices), mapValues(slices)) AS label
    WHERE comparison = {comparison:String} AND captured_at >= {since:DateTime64(3, 'UTC')} AND skipped != 'thinned'
    GROUP BY slice, value
    HAVING countIf(skipped NOT IN {never_replayed:Array(String)}) = 0
)
SELECT toString(label.1) AS slice, toString(label.2) AS value, count() AS count
FROM samples
ARRAY JOIN arrayPushBack(arrayZip(mapKeys(slices), mapValues(slices)), ('', '')) AS label
WHERE captured_at BETWEEN {since:DateTime64(3, 'UTC')} AND {until:DateTime64(3, 'UTC')}
  AND outcome != '' AND dropped NOT IN {never_replayed:Array(String)}
  AND (label.1 != 'model' OR production_version = {production_version:String})
GROUP BY slice, value
HAVING (slice, value) NOT IN (SELECT toString(slice), toString(value) FROM never_sent)
ORDER BY count DESC
LIMIT 21 BY slice
