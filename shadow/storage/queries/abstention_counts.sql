SELECT unscored AS reason, count() AS count
FROM pairs FINAL
WHERE comparison = {comparison:String} AND captured_at >= {since:DateTime64(3, 'UTC')} AND unscored != ''
GROUP BY reason
