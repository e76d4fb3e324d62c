SELECT conversation
FROM conversations
GROUP BY conversation
HAVING countIf(sample IN {samples:Array(String)}) > 0 AND countIf(sample = 'change') > 0
