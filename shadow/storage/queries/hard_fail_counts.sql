SELECT arrayJoin(hard_fails) AS reason, count() AS count
FROM pairs FINAL
WHERE comparison = {comparison:String} AND captured_at >= {since:DateTime64(3, 'UTC')}
GROUP BY reason
