SELECT * FROM events FINAL WHERE kind = {kind:String} AND subject = {subject:String} ORDER BY at
