SELECT history, arrayJoin(pieces) AS id FROM transcripts WHERE sample IN {samples:Array(String)}
UNION DISTINCT
SELECT history, arrayJoin(pieces) AS id FROM envelopes WHERE sample IN {samples:Array(String)}
