SELECT * FROM tool_calls FINAL WHERE sample IN {samples:Array(String)} AND expires_at > now64()
