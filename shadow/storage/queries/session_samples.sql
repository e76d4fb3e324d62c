SELECT id FROM samples WHERE session IN {sessions:Array(String)}
UNION DISTINCT
-- The pairs of a log's replay have no row in `samples`.
SELECT sample FROM pairs WHERE session IN {sessions:Array(String)}
