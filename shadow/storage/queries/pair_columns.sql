-- A comparison's first pairs, with the candidate's losses in their places. Where the judges left a
-- score out, the mean of people's labels fills it.
WITH labelled AS (
    SELECT
        sample,
        CAST(avgMapIf(scores, side = 'production'), 'Map(String, Nullable(Float64))') AS production,
        CAST(avgMapIf(scores, side != 'production'), 'Map(String, Nullable(Float64))') AS candidate
    FROM (SELECT sample, side, CAST(scores, 'Map(String, UInt8)') AS scores FROM labels FINAL)
    WHERE side IN ('production', {comparison:String})
    GROUP BY sample
)
SELECT
    toUnixTimestamp64Milli(captured_at) / 1000,
    session,
    thread,
    toLowCardinality(toJSONString(mapKeys(slices))), toJSONString(mapValues(slices)),
    toLowCardinality(toJSONString(mapKeys(before))), toJSONString(mapValues(before)),
    toLowCardinality(toJSONString(mapKeys(after))), toJSONString(mapValues(after)),
    sample
FROM (
    SELECT
        captured_at, sample, session, thread, slices,
        mapUpdate(labelled.production, CAST(production_metrics, 'Map(String, Nullable(Float64))')) AS before,
        mapUpdate(labelled.candidate, CAST(if(skipped = '', candidate_metrics, if(has(mapKeys(candidate_metrics), 'unjudged'), map('lost', 1, 'unjudged', 1), map('lost', 1))), 'Map(String, Nullable(Float64))')) AS after
    FROM (
        SELECT captured_at, sample, session, thread, slices, skipped, production_metrics, candidate_metrics
        FROM pairs FINAL
        WHERE comparison = {comparison:String}
          AND captured_at >= {since:DateTime64(3, 'UTC')} AND captured_at < {until:DateTime64(3, 'UTC')}
          AND (skipped = '' OR startsWith(skipped, 'candidate_'))
        ORDER BY captured_at, sample
        LIMIT {limit:UInt64}
    ) AS chosen
    LEFT JOIN labelled USING sample
)
ORDER BY captured_at, sample
