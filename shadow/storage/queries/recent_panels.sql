-- Newest first. A duplicate changes nothing here, and FINAL could not stop at the limit.
SELECT panel
FROM (
    SELECT panel, captured_at
    FROM samples
    WHERE captured_at < {until:DateTime64(3, 'UTC')} AND outcome != ''
    ORDER BY captured_at DESC
    LIMIT {limit:UInt64}
)
GROUP BY panel
ORDER BY max(captured_at) DESC
