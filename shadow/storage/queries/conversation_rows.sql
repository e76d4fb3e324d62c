SELECT * FROM conversations WHERE conversation = {conversation:String} AND expires_at > now64()
