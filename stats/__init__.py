"""Verdicts, drift detection and sample sizes that stay valid whenever you look."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
