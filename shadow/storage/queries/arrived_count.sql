-- A redelivered sample counts twice until its rows are merged, so this is never too low.
SELECT
    (SELECT count() FROM samples) AS arrived,
    (SELECT max(total) FROM drops WHERE boot_id = {ledger:String}) AS expired
