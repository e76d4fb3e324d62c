-- A draw from the newest answers of every side, whatever their scores.
SELECT DISTINCT captured_at, sample, side
FROM (
    SELECT captured_at, sample, side
    FROM transcripts
    WHERE captured_at >= {since:DateTime64(3, 'UTC')}
    ORDER BY captured_at DESC
    LIMIT 10000
)
WHERE (sample, side) NOT IN (SELECT sample, side FROM labels)
ORDER BY cityHash64(sample, side)
LIMIT {limit:UInt32}
