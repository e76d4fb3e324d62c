"""Makes large imports quicker."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """Keeps the garbage collector from ever walking what a block creates, which must last until exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
