-- Every side that has numbers for a sample. A suite's trials have no row in `samples`.
SELECT captured_at, comparison AS side FROM pairs
WHERE sample = {sample:String} AND skipped IN ('', 'candidate_undeclared_host')
UNION DISTINCT
SELECT captured_at, 'production' FROM samples WHERE id = {sample:String} AND outcome != ''
