SELECT min(captured_at) AS captured_at
FROM (
    SELECT captured_at FROM samples WHERE captured_at >= {since:DateTime64(3, 'UTC')}
    UNION ALL
    SELECT captured_at FROM pairs WHERE captured_at >= {since:DateTime64(3, 'UTC')}
    UNION ALL
    SELECT {end:DateTime64(3, 'UTC')}
)
