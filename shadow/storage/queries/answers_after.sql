SELECT rank, captured_at, sample
FROM matching
WHERE (rank, captured_at, sample) < ({rank:Int64}, {at:DateTime64(3, 'UTC')}, {sample:String})
ORDER BY rank DESC, captured_at DESC, sample DESC
LIMIT {limit:UInt32}
