-- Each slice's share of production's recent samples, and each issue's share of those that had any.
WITH recent AS (
    SELECT slices, issues FROM samples FINAL WHERE captured_at > now() - toIntervalDay({days:UInt32}) AND outcome != ''
)
SELECT *
FROM (
    SELECT toString(label.1) AS slice, toString(label.2) AS value, count() / (SELECT count() FROM recent) AS share
    FROM recent
    ARRAY JOIN arrayZip(mapKeys(slices), mapValues(slices)) AS label
    GROUP BY slice, value
    UNION ALL
    SELECT '', toString(issue), count() / (SELECT countIf(notEmpty(issues)) FROM recent)
    FROM recent
    ARRAY JOIN issues AS issue
    GROUP BY issue
)
WHERE share >= {least:Float64}
ORDER BY share DESC, slice, value
