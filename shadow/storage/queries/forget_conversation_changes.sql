ALTER TABLE conversations DELETE
WHERE sample = 'change' AND conversation IN {conversations:Array(String)}
SETTINGS mutations_sync = 2
