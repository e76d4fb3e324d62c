-- One side's answers, with `metric` as their `value`. A failed answer has `failed_value`, which may be null.
answers AS (
    SELECT
        captured_at, sample, slices, hard_fails, candidate_outcome AS outcome, candidate_issues AS issues,
        candidate_quality AS quality,
        coalesce(
            candidate_metrics[{metric:String}],
            if(candidate_outcome IN ('error', 'timeout'), {failed_value:Nullable(Float64)}, NULL)
        ) AS value,
        coalesce(
            production_metrics[{metric:String}],
            if(production_outcome IN ('error', 'timeout'), {failed_value:Nullable(Float64)}, NULL)
        ) AS reference,
        value IS NULL OR reference IS NULL AS lacks_value
    FROM pairs FINAL
    WHERE comparison = {side:String}
      AND (skipped = {skipped:String} OR ({lost:Bool} AND startsWith(skipped, 'candidate_')))
    UNION ALL
    SELECT
        captured_at, id, slices, [], outcome, issues, quality,
        coalesce(
            metrics[{metric:String}], if(outcome IN ('error', 'timeout'), {failed_value:Nullable(Float64)}, NULL)
        ) AS value,
        {reference:Float64},
        value IS NULL
    FROM samples FINAL
    WHERE {side:String} = 'production' AND outcome != ''
)
