-- Processes that the queue has heard from lately, measured by its own clock.
WITH believable AS (SELECT * FROM last_heartbeats FINAL WHERE sent_at <= {latest:DateTime64(3, 'UTC')})
SELECT *
FROM believable
WHERE sent_at >= (SELECT min(clock) FROM (
    SELECT max(sent_at) AS clock
    FROM believable
    WHERE partition < (SELECT argMax(partitions, sent_at) FROM believable)
    GROUP BY partition
)) - toIntervalSecond({within:UInt32})
