SELECT * FROM events WHERE kind = {kind:String} AND subject = {subject:String} ORDER BY at DESC LIMIT 1
