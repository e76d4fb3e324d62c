SELECT * FROM samples FINAL WHERE id IN {samples:Array(String)} AND outcome != ''
