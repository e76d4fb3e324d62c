-- What a pair cost, which every verdict adds up. A control's calls count as the candidate's.
ALTER TABLE pairs
    ADD COLUMN IF NOT EXISTS judge_calls UInt32 MATERIALIZED ifNull(candidate_metrics['judge_calls'], 0),
    ADD COLUMN IF NOT EXISTS judge_dollars Float64 MATERIALIZED ifNull(candidate_metrics['judge_cost'], 0),
    ADD COLUMN IF NOT EXISTS candidate_calls UInt8 MATERIALIZED 1 + has(mapKeys(candidate_metrics), 'control:error'),
    ADD COLUMN IF NOT EXISTS candidate_dollars Float64 MATERIALIZED
        ifNull(candidate_metrics['cost'], 0) + ifNull(candidate_metrics['control:cost'], 0),
    ADD COLUMN IF NOT EXISTS unpriced_calls UInt32 MATERIALIZED
        if(has(mapKeys(candidate_metrics), 'judge_cost'), 0, ifNull(candidate_metrics['judge_calls'], 0))
        + (NOT has(mapKeys(candidate_metrics), 'cost') AND ifNull(candidate_metrics['error'], 0) = 0);
