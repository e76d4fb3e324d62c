-- Every side of these samples that has an answer. A suite's trials have no row in `samples`.
SELECT captured_at, sample, comparison AS side FROM pairs WHERE sample IN {samples:Array(String)} AND skipped = ''
UNION DISTINCT
SELECT captured_at, sample, 'production' FROM pairs WHERE sample IN {samples:Array(String)} AND production_outcome != ''
UNION DISTINCT
SELECT captured_at, id, 'production' FROM samples WHERE id IN {samples:Array(String)} AND outcome != ''
