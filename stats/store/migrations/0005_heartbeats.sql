-- Apart from the migration that copies it, so that each can be repeated after a crash.
DROP TABLE IF EXISTS heartbeats;
