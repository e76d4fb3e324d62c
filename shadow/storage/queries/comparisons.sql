SELECT * FROM comparisons FINAL ORDER BY registered_at DESC
