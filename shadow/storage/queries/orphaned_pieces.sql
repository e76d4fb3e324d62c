-- The pieces of these histories that no row refers to any more, by itself or through a group.
WITH referred AS (
    SELECT arrayJoin(pieces)
    FROM (SELECT history, pieces FROM transcripts UNION ALL SELECT history, pieces FROM envelopes)
    WHERE history IN {histories:Array(String)}
)
SELECT history, id
FROM pieces
WHERE history IN {histories:Array(String)}
  AND id NOT IN referred
  AND id NOT IN (SELECT arrayJoin(members) FROM pieces WHERE history IN {histories:Array(String)} AND id IN referred)
