SELECT DISTINCT captured_at, sample, side
FROM transcripts
WHERE sample IN {samples:Array(String)} AND captured_at >= {since:DateTime64(3, 'UTC')}
