-- A dead letter can be sent again, so it is not finished.
SELECT id, captured_at
FROM samples
WHERE captured_at BETWEEN {since:DateTime64(3, 'UTC')} AND {until:DateTime64(3, 'UTC')}
  AND id IN {ids:Array(String)}
  AND dropped != 'dead_letter'
