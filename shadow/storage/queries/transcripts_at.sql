SELECT DISTINCT captured_at, sample, side FROM transcripts WHERE captured_at = {at:DateTime64(3, 'UTC')}
