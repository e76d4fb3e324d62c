"""The config file and the environment, read into every part's own settings."""

from shadow.config.loader import DEFAULT_PATH, load
from shadow.config.model import Config

__all__ = ["DEFAULT_PATH", "Config", "load"]
