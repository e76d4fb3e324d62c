-- What the proxies dropped, what expired on the queue, and the dead letters.
SELECT reason, sum(grown) AS count
FROM (
    SELECT reason, max(total) - maxIf(total, at < {since:DateTime64(3, 'UTC')}) AS grown
    FROM drops
    WHERE at <= {until:DateTime64(3, 'UTC')}
    GROUP BY boot_id, reason
    UNION ALL
    SELECT 'dead_letter', toInt64(count())
    FROM samples FINAL
    WHERE captured_at BETWEEN {since:DateTime64(3, 'UTC')} AND {until:DateTime64(3, 'UTC')} AND dropped = 'dead_letter'
)
GROUP BY reason
HAVING count > 0
