import ast
import graphlib
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

import sknbandit

ROOT = Path(sknbandit.__file__).parent
# Lowest first. A part may import itself, and the parts on earlier lines.
LAYERS = [
    {"_utils"},
    {"data"},
    {"networks", "rules"},
    {"kernels", "limits"},
    {"gp", "environments"},
    {"models"},
    {"_learner", "theory"},
    {"evaluation"},
    {"estimators"},
    {"simulation"},
    {"plotting", "persistence"},
    {"experiment"},
    {"__init__", "__main__"},
]
HEIGHT = {part: height for height, layer in enumerate(LAYERS) for part in layer}


def imports_of(path):
    package = ".".join(path.relative_to(ROOT.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            name = "." * node.level + (node.module or "")
            module = importlib.util.resolve_name(name, package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    "path", sorted(ROOT.rglob("*.py")), ids=lambda p: str(p.relative_to(ROOT))
)
def test_imports_point_downward(path):
    part = path.relative_to(ROOT).parts[0].removesuffix(".py")
    for name in imports_of(path):
        top, *rest = name.split(".")
        if top == "sknbandit" and rest[0] != part:
            assert HEIGHT[rest[0]] < HEIGHT[part], name
        if top == "torch":
            assert part == "networks" or path.name == "_torch.py"
        if top == "sklearn":  # _safe_indexing is public, in spite of its name
            assert not any(n.startswith("_") and n != "_safe_indexing" for n in rest)


def test_importing_loads_nothing_heavy():
    code = (
        "import sys, sknbandit;"
        "heavy = {'torch', 'jax', 'matplotlib', 'numba', 'sqlalchemy'};"
        "assert not heavy & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_no_modules_import_each_other_in_a_circle():
    paths = {
        ".".join(p.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): p
        for p in ROOT.rglob("*.py")
    }
    graph = {
        module: {n if n in paths else n.rpartition(".")[0] for n in imports_of(path)}
        for module, path in paths.items()
    }
    assert "sknbandit._learner" in graph["sknbandit.estimators._base_policy"]
    graphlib.TopologicalSorter(graph).prepare()
