"""The sidecar: a relay, sampling, the messages it sends and the queue they travel on."""

# It is used through `shadow proxy` and the config. No Python name is public.
__all__: list[str] = []
