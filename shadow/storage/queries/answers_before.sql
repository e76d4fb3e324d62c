SELECT rank, captured_at, sample
FROM matching
WHERE (rank, captured_at, sample) > ({rank:Int64}, {at:DateTime64(3, 'UTC')}, {sample:String})
ORDER BY rank, captured_at, sample
LIMIT {limit:UInt32}
