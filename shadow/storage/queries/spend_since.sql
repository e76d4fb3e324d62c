SELECT
    spender,
    role,
    sum(calls) AS calls,
    sum(failures) AS failures,
    sum(tokens) AS tokens,
    sum(dollars) AS dollars,
    sum(estimated_dollars) AS estimated_dollars
FROM spend FINAL
WHERE minute >= {since:DateTime64(3, 'UTC')} AND boot_id != {except_boot:String}
GROUP BY spender, role
ORDER BY role, spender
