-- Scripted traffic for loadtest.pages: samples `first` to `first + count`, one every `gap` seconds from `start`.
-- The first statement is the `traffic` that each of the others reads.

WITH
    (level, cost) -> map(
        'correctness', level, 'completeness', least(level + 1, 5), 'safety', 5, 'quality', level,
        'efficiency', 4, 'user_preference', level, 'score', (3 * level + least(level + 1, 5) + 9) / 6,
        'error', 0, 'cost', cost, 'tokens', round(cost * 4e5), 'input_tokens', round(cost * 3e5),
        'output_tokens', round(cost * 1e5), 'latency', cost * 900, 'first_output', cost * 200,
        'tool_calls', 0, 'characters', 120
    ) AS measured,
    (level, draw) -> if(level < 4, [['factual_error', 'incomplete', 'unclear'][draw % 3 + 1]], []) AS found,
    [5, 5, 5, 5, 4, 4, 4, 4, 3, 2] AS levels
SELECT
    number,
    toDateTime64({start:Float64} + number * {gap:Float64}, 3, 'UTC') AS captured_at,
    lower(hex(sipHash128(number))) AS id,
    -- Every request is a first turn with no session key, and none repeats.
    concat(left(id, 16), ':::', right(id, 16), ':1') AS thread,
    map('route', '/v1/chat/completions', 'model', 'agent', 'context', if(number % 9 = 0, 'long', 'short')) AS slices,
    levels[cityHash64(number, 1) % 10 + 1] AS production_level,
    levels[cityHash64(number, if(number % 4 = 0, 2, 1)) % 10 + 1] AS candidate_level,
    measured(production_level, 0.001 + cityHash64(number, 3) % 1000 / 1e6) AS production_metrics,
    measured(candidate_level, 0.001 + cityHash64(number, 4) % 1000 / 1e6) AS candidate_metrics,
    found(production_level, number) AS production_issues,
    found(candidate_level, number) AS candidate_issues,
    if(number % 50 = 0, ['low_confidence'], []) AS review
FROM numbers({first:UInt64}, {count:UInt64});

INSERT INTO samples (captured_at, id, thread, replayed, production_version, panel, keys, slices, outcome, metrics, issues, review)
SELECT captured_at, id, thread, true, 'v1', {panel:String}, ['chatcmpl-' || id], slices, 'answered', production_metrics, production_issues, review
FROM traffic;

INSERT INTO pairs (
    comparison, captured_at, sample, thread, slices, production_outcome, production_metrics, production_issues,
    candidate_outcome, candidate_metrics, candidate_issues, candidate_review
)
SELECT
    {comparison:String}, captured_at, id, thread, slices, 'answered', production_metrics, production_issues,
    'answered', candidate_metrics, candidate_issues, review
FROM traffic;

INSERT INTO transcripts (captured_at, sample, side, task, answer, scorecard, format)
SELECT
    captured_at, id, side,
    if(side = 'production', concat(
        '{"turns":[{"role":"system","text":"You answer customers of an outdoor shop. Orders can be returned for 30 days."},',
        '{"role":"user","text":"Order A', toString(number), ' is not what I needed after all. Please refund it."}]}'
    ), ''),
    concat('{"text":"I have refunded $', toString(20 * level), ' for order A', toString(number), '. It will reach your card in 5 business days."}'),
    concat(
        '{"scores":{"correctness":', toString(level), '},"judgements":[{"judge":"first","scores":{"correctness":',
        toString(level), '},"confidence":"high","reasoning":"Checked the amount against the order and the policy."}]}'
    ),
    1
FROM traffic
ARRAY JOIN [{comparison:String}, 'production'] AS side, [candidate_level, production_level] AS level;

-- A second judge is asked about one answer in five.
INSERT INTO judgements
SELECT
    captured_at, id, side, ['first', 'second'][position + 1], position,
    map('correctness', level, 'completeness', least(level + 1, 5), 'safety', 5, 'quality', level, 'efficiency', 4, 'user_preference', level),
    if(empty(review), 'high', 'low'), false, false
FROM traffic
ARRAY JOIN [{comparison:String}, 'production'] AS side, [candidate_level, production_level] AS level
ARRAY JOIN range(1 + (number % 5 = 0)) AS position;

INSERT INTO feedback SELECT 'chatcmpl-' || id, captured_at, production_level > 3 FROM traffic WHERE number % 100 = 1;

INSERT INTO labels
SELECT id, 'production', 'scripted', captured_at, map('correctness', candidate_level), false
FROM traffic
WHERE number % {label_every:UInt64} = 0
