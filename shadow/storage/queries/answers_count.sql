-- How many answers match, and how many of those come above a place in the list, and below it.
SELECT
    count() AS total,
    countIf((rank, captured_at, sample) > ({rank:Int64}, {at:DateTime64(3, 'UTC')}, {sample:String})) AS above,
    countIf((rank, captured_at, sample) < ({rank:Int64}, {at:DateTime64(3, 'UTC')}, {sample:String})) AS below
FROM matching
