-- How far back one has to go from `until` to pass `count` transcripts. No row if there are fewer.
SELECT captured_at AS at
FROM transcripts
WHERE captured_at >= {since:DateTime64(3, 'UTC')} AND captured_at < {until:DateTime64(3, 'UTC')}
ORDER BY captured_at DESC
LIMIT 1 OFFSET {count:UInt32}
