-- Each judge's calls since the last minute in which any judge gave a usable reply.
WITH recent AS (SELECT * FROM spend FINAL WHERE role = 'judge' AND minute >= {since:DateTime64(3, 'UTC')})
SELECT spender, role, sum(calls) AS calls, sum(failures) AS failures, sum(tokens) AS tokens
FROM recent
WHERE minute > (SELECT max(minute) FROM recent WHERE calls > failures)
GROUP BY spender, role
ORDER BY spender
SETTINGS prefer_column_name_to_alias = 1
