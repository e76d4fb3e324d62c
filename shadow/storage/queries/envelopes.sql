SELECT *
FROM envelopes FINAL
WHERE captured_at BETWEEN {since:DateTime64(3, 'UTC')} AND {until:DateTime64(3, 'UTC')}
  AND sample IN {samples:Array(String)}
  AND expires_at > now64()
