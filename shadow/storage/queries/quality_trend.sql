-- Scores take few distinct values, which makes exact weighted quantiles cheap.
SELECT at, answers, mean, q[1] AS p10, q[2] AS p50, q[3] AS p90, q[4] AS p99
FROM (
    SELECT
        toStartOfInterval(captured_at, toIntervalSecond({step:UInt32})) AS at,
        count() AS answers,
        avg(quality) AS mean,
        arrayMap(x -> x / 100, quantilesExactWeighted(0.1, 0.5, 0.9, 0.99)(
            toUInt16(round(100 * assumeNotNull(quality))), 1
        )) AS q
    FROM samples FINAL
    WHERE captured_at >= {since:DateTime64(3, 'UTC')} AND quality IS NOT NULL
    GROUP BY at
)
ORDER BY at
