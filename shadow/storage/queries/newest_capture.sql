SELECT greatest((SELECT max(captured_at) FROM samples), (SELECT max(captured_at) FROM pairs)) AS captured_at
