-- Why production went unscored, with an empty reason where it was scored. drops_since counts the dead letters.
SELECT if(outcome = '', dropped, '') AS reason, count() AS count
FROM samples FINAL
WHERE captured_at >= {since:DateTime64(3, 'UTC')} AND dropped != 'dead_letter'
GROUP BY reason
