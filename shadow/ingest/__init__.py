"""The listener, which takes samples from gateways, middleware and traces, where there is no proxy."""
