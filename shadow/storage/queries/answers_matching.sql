-- The `answers` that pass a list's filters, ranked by how far `value` is from `reference`, which is
-- production's or a perfect one. An empty value turns its filter off.
matching AS (
    SELECT
        if({sign:Int64} = 0, 0, toInt64(ifNull(round({sign:Int64} * (value - reference)), 0))) AS rank,
        captured_at,
        sample
    FROM answers
    WHERE captured_at BETWEEN {since:DateTime64(3, 'UTC')} AND {until:DateTime64(3, 'UTC')}
      AND ({keeps_all:Bool} OR (value IS NOT NULL AND rank >= {least_rank:Int64}))
      AND (NOT {is_bounded:Bool} OR value BETWEEN {at_least:Float64} AND {at_most:Float64})
      AND (NOT {unscored:Bool} OR lacks_value)
      AND ({outcome:String} = '' OR outcome = {outcome:String})
      AND ({score:Float32} = 0 OR quality <= {score:Float32})
      AND ({category:String} = '' OR has(issues, {category:String}))
      AND ({grader:String} = '' OR has(hard_fails, {grader:String}))
      AND ({slice:String} = '' OR slices[{slice:String}] = {label:String})
      AND ({text:String} = '' OR sample IN (SELECT sample FROM with_text))
)
