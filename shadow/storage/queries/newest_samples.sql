-- Without FINAL, so that the read stops early. A sample that a retry stored again may come twice.
SELECT captured_at, id FROM samples ORDER BY captured_at DESC LIMIT {count:UInt32}
