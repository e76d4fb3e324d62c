SELECT
    countIf(candidate_quality > production_quality) AS better,
    countIf(candidate_quality = production_quality) AS same,
    countIf(candidate_quality < production_quality) AS worse
FROM pairs FINAL
WHERE comparison = {comparison:String} AND captured_at >= {since:DateTime64(3, 'UTC')}
