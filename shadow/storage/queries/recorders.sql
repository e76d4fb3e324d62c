SELECT * FROM (SELECT * FROM recorders FINAL) WHERE last_at >= {since:DateTime64(3, 'UTC')}
