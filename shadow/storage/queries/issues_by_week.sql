SELECT
    toMonday(captured_at) AS week,
    count() AS answers,
    CAST(sumMap(issues, arrayMap(_ -> 1, issues)), 'Map(String, UInt64)') AS issues
FROM samples FINAL
WHERE captured_at >= {since:DateTime64(3, 'UTC')} AND outcome != ''
GROUP BY week
ORDER BY week
SETTINGS prefer_column_name_to_alias = 1
