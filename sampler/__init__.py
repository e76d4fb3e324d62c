"""The sidecar: a relay, sampling, the messages it sends and the queue they travel on."""
