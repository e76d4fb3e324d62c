-- Those of the pieces that a sample outside `samples` refers to, by itself or through a group.
WITH referred AS (
    SELECT history, arrayJoin(pieces) AS id
    FROM (
        SELECT sample, history, pieces FROM transcripts
        UNION ALL
        SELECT sample, history, pieces FROM envelopes
    )
    WHERE history IN {histories:Array(String)} AND sample NOT IN {samples:Array(String)}
)
SELECT history, id FROM referred WHERE id IN {ids:Array(UInt64)}
UNION DISTINCT
SELECT history, member
FROM pieces
ARRAY JOIN members AS member
WHERE history IN {histories:Array(String)}
  AND member IN {ids:Array(UInt64)}
  AND (history, id) IN (SELECT history, id FROM referred)
