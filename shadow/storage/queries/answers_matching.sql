-- The answers of one side that pass a list's filters. An empty value turns its filter off.
-- `metric` is empty for overall quality. A failed answer has the value `failed_value`, if that is not null.
-- Production's answers alone are set against `reference`.
matching AS (
    SELECT
        if({sign:Int64} = 0, 0, toInt64(ifNull(round({sign:Int64} * (value - reference)), 0))) AS rank,
        captured_at,
        sample
    FROM (
        SELECT
            captured_at, sample, slices, hard_fails, candidate_outcome AS outcome, candidate_issues AS issues,
            candidate_quality AS quality,
            if({metric:String} = '', candidate_quality, coalesce(
                candidate_metrics[{metric:String}],
                if(candidate_outcome IN ('error', 'timeout'), {failed_value:Nullable(Float64)}, NULL)
            )) AS value,
            if({metric:String} = '', production_quality, coalesce(
                production_metrics[{metric:String}],
                if(production_outcome IN ('error', 'timeout'), {failed_value:Nullable(Float64)}, NULL)
            )) AS reference,
            if({metric:String} = '', unscored != '', value IS NULL OR reference IS NULL) AS lacks_value
        FROM pairs FINAL
        WHERE comparison = {side:String} AND skipped = {skipped:String}
        UNION ALL
        SELECT
            captured_at, id, slices, [], outcome, issues, quality,
            if({metric:String} = '', quality, coalesce(
                metrics[{metric:String}],
                if(outcome IN ('error', 'timeout'), {failed_value:Nullable(Float64)}, NULL)
            )) AS value,
            {reference:Float64},
            value IS NULL
        FROM samples FINAL
        WHERE {side:String} = 'production' AND outcome != ''
    )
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
