"""The pages, rendered on the server from the same records that the JSON API returns."""
