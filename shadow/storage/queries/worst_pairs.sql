WITH -{sign:Int8} * (candidate_metrics[{metric:String}] - production_metrics[{metric:String}]) AS merit
SELECT
    arrayMap(
        each -> (each.2, each.3),
        groupArraySorted({limit:UInt32})((assumeNotNull(merit), captured_at, sample))
    ) AS worst,
    sumMap(
        mapFromArrays(CAST(candidate_issues, 'Array(String)'), arrayMap(each -> 1, candidate_issues))
    ) AS categories
FROM pairs FINAL
WHERE comparison = {comparison:String}
  AND captured_at BETWEEN {since:DateTime64(3, 'UTC')} AND {until:DateTime64(3, 'UTC')}
  AND merit IS NOT NULL
