-- One side's answers, with overall quality as their `value`. It reads no map, which saves most of the time.
answers AS (
    SELECT
        captured_at, sample, slices, hard_fails, candidate_outcome AS outcome, candidate_issues AS issues,
        candidate_quality AS quality, candidate_quality AS value, production_quality AS reference,
        unscored != '' AS lacks_value
    FROM pairs FINAL
    WHERE comparison = {side:String}
      AND (skipped = {skipped:String} OR ({lost:Bool} AND startsWith(skipped, 'candidate_')))
    UNION ALL
    SELECT captured_at, id, slices, [], outcome, issues, quality, quality, {reference:Float32}, quality IS NULL
    FROM samples FINAL
    WHERE {side:String} = 'production' AND outcome != ''
)
