-- Counted from the start of each recorder that has been heard since.
SELECT 'untied' AS reason, sum(most) AS count
FROM (SELECT max(untied) AS most FROM recorders WHERE last_at >= {since:DateTime64(3, 'UTC')} GROUP BY boot_id)
