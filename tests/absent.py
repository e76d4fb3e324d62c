"""What a test does when a program or data set that it needs is not there."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def skip(reason):
    """Skip with the reason, or fail in CI, where nothing may be absent."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def need_program(*names):
    """The path of the first of these programs on PATH."""
    return next(filter(None, map(shutil.which, names)), None) or skip(f"{names[0]} is not on PATH")


def need_data(name):
    """The folder of one public data set."""
    folder = Path(os.environ.get("SHADOW_TEST_DATA", ROOT.parent / "shared" / "data")) / name
    return folder if folder.is_dir() else skip(f"the {name} data set is not in SHADOW_TEST_DATA")
