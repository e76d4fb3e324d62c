SELECT * FROM pieces WHERE history IN {histories:Array(String)} AND id IN {ids:Array(UInt64)}
