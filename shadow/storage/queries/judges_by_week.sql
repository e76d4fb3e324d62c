SELECT
    toMonday(captured_at) AS week,
    judge,
    count() AS answers,
    avg(confidence = 'low') AS low_confidence,
    avg(abstained) AS abstention
FROM judgements FINAL
WHERE captured_at >= {since:DateTime64(3, 'UTC')}
GROUP BY week, judge
ORDER BY week, judge
