-- Only judged answers count: one that failed or got no score could not have had an issue.
SELECT
    toMonday(captured_at) AS week,
    count() AS answers,
    CAST(sumMap(issues, arrayMap(_ -> 1, issues)), 'Map(String, UInt64)') AS issues
FROM samples FINAL
WHERE captured_at >= {since:DateTime64(3, 'UTC')} AND outcome NOT IN ('', 'error', 'timeout')
  AND (quality IS NOT NULL OR notEmpty(issues))
GROUP BY week
ORDER BY week
SETTINGS prefer_column_name_to_alias = 1
