SELECT * FROM judgements FINAL WHERE sample IN {samples:Array(String)} ORDER BY position
