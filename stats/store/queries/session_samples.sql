SELECT DISTINCT id FROM samples WHERE session = {session:String}
