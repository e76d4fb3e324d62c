-- What the newest `count` answers of a side can be filtered by. Slices are cut to their commonest values.
SELECT
    arraySort(groupUniqArrayArray(measured)) AS metrics,
    arraySort(topKArray(200)(arrayMap((name, value) -> concat(name, '=', value), names, labels))) AS slices,
    arraySort(groupUniqArrayArray(issues)) AS categories,
    arraySort(groupUniqArrayArray(hard_fails)) AS graders,
    arraySort(groupUniqArrayIf(skipped, skipped != '')) AS skips
FROM (
    (
        SELECT
            mapKeys(candidate_metrics) AS measured, mapKeys(slices) AS names, mapValues(slices) AS labels,
            candidate_issues AS issues, hard_fails, skipped
        FROM pairs
        WHERE comparison = {side:String}
        ORDER BY captured_at DESC
        LIMIT {count:UInt32}
    )
    UNION ALL
    (
        SELECT mapKeys(metrics), mapKeys(slices), mapValues(slices), issues, [], ''
        FROM samples
        WHERE {side:String} = 'production'
        ORDER BY captured_at DESC
        LIMIT {count:UInt32}
    )
)
