import ast
from importlib import import_module
from pathlib import Path

import pytest

import shadow

FACES = ("sampler", "sampler.queue", "sampler.tools", "judges", "judges.calibration", "stats", "stats.store")
LIBRARIES = ("sampler", "judges", "stats")


def library_imports():
    for path in Path(shadow.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] in LIBRARIES:
                yield from ((node.module, alias.name) for alias in node.names)


def test_the_application_uses_only_what_the_libraries_declare():
    used = set(library_imports())
    declared = {(face, name) for face in FACES for name in import_module(face).__all__}
    assert len(used) > 100
    assert used - declared == set()


@pytest.mark.parametrize("face", FACES)
def test_every_declared_name_can_be_imported(face):
    module = import_module(face)
    assert [name for name in module.__all__ if getattr(module, name, None) is None] == []
