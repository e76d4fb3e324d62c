SELECT * FROM samples WHERE id IN {samples:Array(String)}
