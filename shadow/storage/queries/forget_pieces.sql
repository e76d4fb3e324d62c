ALTER TABLE pieces DELETE
WHERE history IN {histories:Array(String)} AND id IN {ids:Array(UInt64)}
SETTINGS mutations_sync = 2
