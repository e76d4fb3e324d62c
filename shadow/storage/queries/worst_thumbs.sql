-- The sampled ones among the answers that were turned down.
SELECT
    groupArraySorted({limit:UInt32})((captured_at, id)) AS worst,
    sumMap(mapFromArrays(CAST(issues, 'Array(String)'), arrayMap(each -> 1, issues))) AS categories
FROM samples FINAL
WHERE captured_at BETWEEN {earliest:DateTime64(3, 'UTC')} AND {until:DateTime64(3, 'UTC')}
  AND arrayExists(each -> each IN (
      SELECT key
      FROM feedback FINAL
      WHERE at BETWEEN {since:DateTime64(3, 'UTC')} AND {until:DateTime64(3, 'UTC')} AND NOT up
  ), keys)
