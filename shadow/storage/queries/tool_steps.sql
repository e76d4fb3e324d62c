SELECT *
FROM tool_steps FINAL
WHERE replay = {replay:String}
  AND at BETWEEN {since:DateTime64(6, 'UTC')} AND {until:DateTime64(6, 'UTC')}
  AND expires_at > now64()
