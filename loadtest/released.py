"""The released commit, unpacked beside this one so that a benchmark can measure both in one run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

COMMIT = "b3cd8f7"
ROOT = Path(__file__).parents[1]
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shadow"
# It needs these as well, and shares every other package with this commit.
_DROPPED = ["cloudpickle", "joblib", "narwhals", "scikit-learn", "tenacity", "threadpoolctl"]


def unpack(folder: Path) -> None:
    archive = subprocess.check_output(["git", "archive", COMMIT], cwd=ROOT)
    folder.mkdir(parents=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)


def _prepared() -> Path:
    folder = _CACHE / f"released-{COMMIT}"
    if not folder.is_dir():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        unpack(partial)
        install = ["-m", "pip", "install", "--quiet", "--no-deps", "--target", partial]
        locked = (partial / "requirements.lock").read_text().splitlines()
        pins = [line.removesuffix(" \\") for line in locked if line.partition("==")[0] in _DROPPED]
        subprocess.run([sys.executable, *install, *pins], check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-qq", partial], check=True)
        partial.rename(folder)
    return folder


def environment() -> dict[str, str]:
    """Variables under which `python -m shadow` and its children are the released commit's, in any folder."""
    return {"PYTHONPATH": str(_prepared()), "PYTHONSAFEPATH": "1"}
