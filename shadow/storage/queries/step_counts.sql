SELECT
    sum(steps[1]) AS reused,
    sum(steps[2]) AS rerun,
    sum(steps[3]) AS diverged,
    sum(steps[4]) AS stand_ins,
    count() AS pairs,
    countIf(steps[4] > 0) AS pairs_with_stand_ins,
    sum(steps[5]) AS production_steps
FROM pairs FINAL
WHERE comparison = {comparison:String} AND captured_at >= {since:DateTime64(3, 'UTC')} AND skipped = ''
