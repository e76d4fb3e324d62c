SELECT DISTINCT id FROM samples WHERE session IN {sessions:Array(String)}
