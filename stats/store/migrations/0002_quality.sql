-- The numbers that pages sort and aggregate by, as columns: reading one out of a map reads the whole map.
-- Quality runs from 1 to 5: the mean of the rubric's dimensions, or else `success`. A failed answer scores 1.

ALTER TABLE samples
    ADD COLUMN IF NOT EXISTS quality Nullable(Float32) MATERIALIZED
        if(metrics['error'] = 1, 1, coalesce(metrics['score'], 1 + 4 * metrics['success'])),
    ADD COLUMN IF NOT EXISTS preference Nullable(Float32) MATERIALIZED metrics['user_preference'];

ALTER TABLE pairs
    ADD COLUMN IF NOT EXISTS production_quality Nullable(Float32) MATERIALIZED if(
        production_metrics['error'] = 1, 1,
        coalesce(production_metrics['score'], 1 + 4 * production_metrics['success'])
    ),
    ADD COLUMN IF NOT EXISTS candidate_quality Nullable(Float32) MATERIALIZED if(
        candidate_metrics['error'] = 1, 1,
        coalesce(candidate_metrics['score'], 1 + 4 * candidate_metrics['success'])
    );
