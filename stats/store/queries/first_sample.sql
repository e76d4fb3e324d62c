SELECT captured_at AS at FROM samples WHERE captured_at >= {since:DateTime64(3, 'UTC')} ORDER BY captured_at LIMIT 1
