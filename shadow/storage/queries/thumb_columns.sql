-- A thumb's session is known where its answer was sampled. Without a key, that is its conversation's opening.
WITH thumbs AS (
    SELECT key, at, up
    FROM feedback FINAL
    WHERE at >= {since:DateTime64(3, 'UTC')} AND at < {until:DateTime64(3, 'UTC')}
    ORDER BY at, key
    LIMIT {limit:UInt64}
)
SELECT toUnixTimestamp64Milli(at) / 1000, toUInt8(NOT up), conversation
FROM thumbs
LEFT ANY JOIN (
    SELECT arrayJoin(keys) AS key, if(session != '', session, splitByChar(':', thread)[2]) AS conversation
    FROM samples
    WHERE captured_at BETWEEN {since:DateTime64(3, 'UTC')} - toIntervalDay(1) AND {until:DateTime64(3, 'UTC')}
      AND key IN (SELECT key FROM thumbs)
) AS sampled USING key
ORDER BY at, key
