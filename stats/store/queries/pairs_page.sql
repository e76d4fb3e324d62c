SELECT *
FROM pairs FINAL
WHERE comparison = {comparison:String}
  AND captured_at >= {since:DateTime64(3, 'UTC')} AND captured_at <= {before:DateTime64(3, 'UTC')}
  AND (captured_at, sample) < ({before:DateTime64(3, 'UTC')}, {sample:String})
  AND skipped = ''
ORDER BY captured_at DESC, sample DESC
LIMIT {limit:UInt32}
