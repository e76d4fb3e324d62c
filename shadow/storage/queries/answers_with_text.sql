-- The samples whose task or answers hold `text`. A tool call is stored in another spelling than a page gives
-- it, so it need only hold each of the `fragments`, which have no white space.
(asked, answered, phrase, words, fragments) -> (
    -- Searching the raw JSON for the words is quick. The second search keeps its keys from matching.
    NOT has(multiSearchAllPositionsCaseInsensitiveUTF8(concat(asked, answered), words), 0)
    AND arrayExists(
        part -> arrayExists(
            prose -> positionCaseInsensitiveUTF8(prose, phrase) > 0,
            arrayConcat(
                [JSONExtractString(part, 'text'), JSONExtractString(part, 'error')],
                arrayMap(step -> JSONExtractString(step, 'result'), JSONExtractArrayRaw(part, 'steps'))
            )
        ) OR arrayExists(
            call -> NOT has(multiSearchAllPositionsCaseInsensitiveUTF8(
                replaceRegexpAll(concat(
                    JSONExtractString(call, 'name'), JSONExtractRaw(call, 'arguments'),
                    JSONExtractString(call, 'arguments')
                ), '\\s+', ''),
                fragments
            ), 0),
            arrayConcat(
                JSONExtractArrayRaw(part, 'tool_calls'),
                arrayMap(step -> JSONExtractRaw(step, 'call'), JSONExtractArrayRaw(part, 'steps'))
            )
        ),
        arrayPushBack(JSONExtractArrayRaw(asked, 'turns'), answered)
    )
) AS holds_text,
searched AS (
    SELECT sample, task, answer, history, pieces, placeholders
    FROM transcripts
    WHERE {text:String} != ''
      AND captured_at BETWEEN {since:DateTime64(3, 'UTC')} AND {until:DateTime64(3, 'UTC')}
      AND side IN ('production', {side:String})
),
-- The messages that a conversation's turns share are in `pieces`, where a turn may refer to a group of them.
shared AS (
    SELECT id, text, members FROM pieces WHERE {text:String} != '' AND history IN (SELECT history FROM searched)
),
-- A piece has dashes for the code in each placeholder, and the turn holds the codes.
shared_with_text AS (
    SELECT id
    FROM shared
    WHERE holds_text(
        '', text, {shared_text:String}, {shared_words:Array(String)}, {shared_fragments:Array(String)}
    )
),
pieces_with_text AS (
    SELECT id FROM shared_with_text
    UNION ALL
    SELECT id FROM shared ARRAY JOIN members AS member WHERE member IN (SELECT id FROM shared_with_text)
),
with_text AS (
    SELECT sample
    FROM searched
    WHERE holds_text(task, answer, {text:String}, {words:Array(String)}, {fragments:Array(String)}) OR (
        arrayExists(piece -> piece IN (SELECT id FROM pieces_with_text), pieces)
        AND position(placeholders, {codes:String}) > 0
    )
)
