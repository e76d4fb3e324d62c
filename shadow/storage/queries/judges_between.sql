-- Each two judges, over the newest answers that both scored on one dimension. `lead` is the first minus the second.
SELECT
    one.1 AS judge,
    other.1 AS other_judge,
    count() AS answers,
    avg(one.2 = other.2) AS same,
    avg(abs(one.2 - other.2) <= 1) AS close,
    avg(one.2 - other.2) AS lead
FROM (
    SELECT groupUniqArrayIf((toString(judge), assumeNotNull(score)), score IS NOT NULL) AS votes
    FROM (
        SELECT sample, side, judge, scores[{dimension:String}] AS score
        FROM judgements
        WHERE captured_at >= {since:DateTime64(3, 'UTC')}
        ORDER BY captured_at DESC
        LIMIT 30000
    )
    GROUP BY sample, side
)
ARRAY JOIN votes AS one
ARRAY JOIN votes AS other
WHERE one.1 < other.1
GROUP BY one.1, other.1
ORDER BY one.1, other.1
