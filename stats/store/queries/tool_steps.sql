SELECT * FROM tool_steps FINAL WHERE replay = {replay:String} AND expires_at > now64()
