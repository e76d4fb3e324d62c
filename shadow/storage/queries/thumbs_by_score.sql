-- Users' thumbs, by what the judges expected of them. A rubric without `user_preference` is read by its quality.
WITH thumbs AS (SELECT key, up FROM feedback FINAL WHERE at >= {since:DateTime64(3, 'UTC')})
SELECT score, countIf(thumbs.up) AS up, countIf(NOT thumbs.up) AS down
FROM (
    SELECT arrayJoin(keys) AS key, toUInt8(floor(assumeNotNull(coalesce(preference, quality)) + 0.5)) AS score
    FROM samples FINAL
    WHERE captured_at >= {since:DateTime64(3, 'UTC')} AND quality IS NOT NULL
      AND key IN (SELECT key FROM thumbs)
) AS judged
JOIN thumbs USING key
GROUP BY score
ORDER BY score DESC
