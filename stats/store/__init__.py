"""ClickHouse, embedded or on a server: one schema and one set of queries for both."""
