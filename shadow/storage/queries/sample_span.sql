SELECT dateDiff('second', min(captured_at), max(captured_at)) AS seconds
FROM samples
WHERE captured_at >= {since:DateTime64(3, 'UTC')}
