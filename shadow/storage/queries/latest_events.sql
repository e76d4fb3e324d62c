SELECT * FROM events WHERE kind = {kind:String} ORDER BY at DESC LIMIT 1 BY subject
