-- A proxy's busiest routes outside `sampling.routes`, with the requests on each.
ALTER TABLE last_heartbeats ADD COLUMN IF NOT EXISTS unsampled_routes Map(String, UInt64);
