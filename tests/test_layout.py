"""Imports point down the layers only."""

import ast

from tests.support import ROOT

LAYERS = (
    {"cli", "__main__", "__init__"},
    {"api"},
    {"nightly"},
    {"config"},
    {"reports"},
    {"evaluation"},
    {"exposure", "indices", "classify", "quadrats", "seasons", "forecasting", "weather"},
    {"views"},
    {"models"},
    {"frames"},
    {"tables"},
    {"errors", "numeric", "__version__"},
)
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}


def imports():
    for path in (ROOT / "phenocli").rglob("*.py"):
        own = path.relative_to(ROOT / "phenocli").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                start = [node.module] if isinstance(node, ast.ImportFrom) else []
                for alias in node.names:
                    top, *below = ".".join([*start, alias.name]).split(".")
                    if top == "phenocli" and below:
                        yield path, own, below[0]


def test_no_import_points_up():
    assert [(path, other) for path, own, other in imports() if DEPTH[other] < DEPTH[own]] == []


def test_no_two_packages_import_each_other():
    pairs = {(own, other) for _, own, other in imports() if own != other}
    assert {pair for pair in pairs if pair[::-1] in pairs} == set()
