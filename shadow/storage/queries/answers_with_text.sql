-- The samples whose task or answers hold `text`. A tool call is stored in another spelling than a page gives
-- it, so it need only hold each of the `fragments`, which have no white space.
with_text AS (
    SELECT sample
    FROM transcripts
    WHERE {text:String} != ''
      AND captured_at BETWEEN {since:DateTime64(3, 'UTC')} AND {until:DateTime64(3, 'UTC')}
      AND side IN ('production', {side:String})
      -- Searching the raw JSON for the words is quick. The second search keeps its keys from matching.
      AND NOT has(multiSearchAllPositionsCaseInsensitiveUTF8(concat(task, answer), {words:Array(String)}), 0)
      AND arrayExists(
          part -> arrayExists(
              prose -> positionCaseInsensitiveUTF8(prose, {text:String}) > 0,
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
                  {fragments:Array(String)}
              ), 0),
              arrayConcat(
                  JSONExtractArrayRaw(part, 'tool_calls'),
                  arrayMap(step -> JSONExtractRaw(step, 'call'), JSONExtractArrayRaw(part, 'steps'))
              )
          ),
          arrayPushBack(JSONExtractArrayRaw(task, 'turns'), answer)
      )
)
