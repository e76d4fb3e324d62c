-- A session's samples nearest to a time: those of a comparison, or else production's.
SELECT number, sample, skipped
FROM (
    SELECT row_number() OVER (ORDER BY captured_at, sample) AS number, captured_at, sample, skipped
    FROM (
        SELECT captured_at, sample, toString(skipped) AS skipped
        FROM pairs FINAL
        WHERE comparison = {comparison:String} AND session = {session:String}
          AND captured_at BETWEEN {at:DateTime64(3, 'UTC')} - INTERVAL 7 DAY
                              AND {at:DateTime64(3, 'UTC')} + INTERVAL 7 DAY
        UNION ALL
        SELECT captured_at, id, if(outcome = '', toString(dropped), '')
        FROM samples FINAL
        WHERE {comparison:String} = 'production' AND session = {session:String}
          AND captured_at BETWEEN {at:DateTime64(3, 'UTC')} - INTERVAL 7 DAY
                              AND {at:DateTime64(3, 'UTC')} + INTERVAL 7 DAY
    )
    ORDER BY abs(dateDiff('millisecond', captured_at, {at:DateTime64(3, 'UTC')}))
    LIMIT {count:UInt32}
)
ORDER BY number
