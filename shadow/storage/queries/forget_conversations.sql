ALTER TABLE conversations DELETE WHERE sample IN {samples:Array(String)} SETTINGS mutations_sync = 2
