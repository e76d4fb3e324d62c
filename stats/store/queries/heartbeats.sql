-- Processes that the queue has heard from lately, measured by its own clock.
SELECT *
FROM heartbeats FINAL
WHERE sent_at >= (SELECT min(clock) FROM (
    SELECT max(sent_at) AS clock
    FROM heartbeats
    WHERE partition < (SELECT argMax(partitions, sent_at) FROM heartbeats)
    GROUP BY partition
)) - toIntervalSecond({within:UInt32})
