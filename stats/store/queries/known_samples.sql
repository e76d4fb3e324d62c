SELECT DISTINCT captured_at, id FROM samples WHERE id IN {ids:Array(String)}
