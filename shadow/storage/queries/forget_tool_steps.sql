ALTER TABLE tool_steps DELETE WHERE sample IN {samples:Array(String)} SETTINGS mutations_sync = 2
