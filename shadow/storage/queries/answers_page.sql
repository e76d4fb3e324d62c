-- The keys of one page of a side's answers: a candidate's, or production's. An empty value turns its filter off.
SELECT if({worst:Bool}, toInt32(ifNull(round(100 * shortfall), 0)), 0) AS rank, captured_at, sample
FROM (
    SELECT
        captured_at, sample, slices, candidate_outcome AS outcome, candidate_issues AS issues,
        candidate_quality AS quality, production_quality - candidate_quality AS shortfall
    FROM pairs FINAL
    WHERE comparison = {side:String} AND skipped = ''
    UNION ALL
    SELECT captured_at, id, slices, outcome, issues, quality, 5 - quality
    FROM samples FINAL
    WHERE {side:String} = 'production' AND outcome != ''
)
WHERE captured_at BETWEEN {since:DateTime64(3, 'UTC')} AND {until:DateTime64(3, 'UTC')}
  AND (rank, captured_at, sample) < ({rank:Int32}, {before:DateTime64(3, 'UTC')}, {sample:String})
  AND (NOT {worst:Bool} OR rank > 0)
  AND ({outcome:String} = '' OR outcome = {outcome:String})
  AND ({score:Float32} = 0 OR quality <= {score:Float32})
  AND ({category:String} = '' OR has(issues, {category:String}))
  AND ({slice:String} = '' OR slices[{slice:String}] = {value:String})
  AND ({text:String} = '' OR sample IN (
      SELECT sample
      FROM transcripts
      WHERE {text:String} != ''
        AND captured_at BETWEEN {since:DateTime64(3, 'UTC')} AND {until:DateTime64(3, 'UTC')}
        AND side IN ('production', {side:String})
        -- Searching the raw JSON is quick. The second search keeps its keys from matching.
        AND positionCaseInsensitiveUTF8(concat(task, answer), {escaped:String}) > 0
        AND arrayExists(
            part -> positionCaseInsensitiveUTF8(
                concatWithSeparator(
                    '\n', JSONExtractString(part, 'text'), JSONExtractString(part, 'error'),
                    JSONExtractRaw(part, 'tool_calls'), JSONExtractRaw(part, 'steps')
                ),
                {text:String}
            ) > 0,
            arrayPushBack(JSONExtractArrayRaw(task, 'turns'), answer)
        )
  ))
ORDER BY rank DESC, captured_at DESC, sample DESC
LIMIT {limit:UInt32}
