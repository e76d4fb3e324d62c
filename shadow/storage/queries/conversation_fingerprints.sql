SELECT conversation, groupBitXor(DISTINCT id)
FROM conversations
WHERE conversation IN {conversations:Array(String)} AND expires_at > now64()
GROUP BY conversation
