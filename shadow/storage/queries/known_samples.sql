SELECT captured_at, id FROM samples WHERE id IN {ids:Array(String)}
UNION DISTINCT
-- A suite's trials are pairs without a sample.
SELECT captured_at, sample FROM pairs WHERE sample IN {ids:Array(String)}
