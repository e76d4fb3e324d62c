SELECT *
FROM envelopes FINAL
WHERE captured_at BETWEEN {since:DateTime64(3, 'UTC')} AND {until:DateTime64(3, 'UTC')}
  AND captured_at > now() - toIntervalDay({days:UInt32})
  AND sample IN {samples:Array(String)}
  AND expires_at > now64()
