WITH
    arraySort(arrayFilter(name -> NOT has({ignored:Array(String)}, name), mapKeys(slices))) AS names,
    arrayStringConcat(arrayMap(name -> concat(name, '=', slices[name]), names), ', ') AS place,
    assumeNotNull(-{sign:Int8} * metrics[{metric:String}]) AS merit
SELECT
    arrayMap(each -> (each.2, each.3), groupArraySorted({limit:UInt32})((merit, captured_at, id))) AS worst,
    sumMap(mapFromArrays(CAST(issues, 'Array(String)'), arrayMap(each -> 1, issues))) AS categories
FROM samples FINAL
WHERE captured_at BETWEEN {since:DateTime64(3, 'UTC')} AND {until:DateTime64(3, 'UTC')}
  AND metrics[{metric:String}] IS NOT NULL
  AND ({slice:String} = '' OR place = {slice:String})
