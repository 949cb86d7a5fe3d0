import ast
import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import stopwise.contracts
import stopwise.models

PACKAGE = Path(stopwise.__file__).parent
LAYERS = [
    "version",
    "arrays",
    "numerics",
    "compiling",
    "kernels",
    "lanes",
    "executor",
    "spec",
    "market",
    "contracts",
    "models",
    "problem",
    "simulation",
    "outputs",
]
LAYERS += ["methods", "solving", "pricing"]
"""Each may import those before it. Any other module at the top is an entry point, as `pricing` is."""
SOURCES = [path for path in sorted(PACKAGE.rglob("*.py")) if path != PACKAGE / "__init__.py"]
GENERAL_METHODS = [path for path in SOURCES if {"regression", "grid"} & set(path.relative_to(PACKAGE).parts)]


def tree(path):
    return ast.parse(path.read_text(encoding="utf-8"))


def imports(path, for_types=True):
    """The package's own modules that a file imports, anywhere in it, as lists of names."""
    module = tree(path)
    module.body = [each for each in module.body if for_types or not ast.unparse(each).startswith("if TYPE_CHECKING")]
    for node in ast.walk(module):
        prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            if (name := prefix + alias.name).startswith("stopwise."):
                yield name.split(".")[1:]


def rank(name):
    return LAYERS.index(name.removesuffix(".py") if name.removesuffix(".py") in LAYERS else "pricing")


def test_imports_flow_one_way():
    upward = [
        f"{path.relative_to(PACKAGE)} imports {'.'.join(name)}"
        for path in SOURCES
        for name in imports(path)
        if rank(name[0]) > rank(path.relative_to(PACKAGE).parts[0])
    ]
    assert upward == []


@pytest.mark.parametrize("kind", ["models", "contracts"])
def test_the_general_methods_never_ask_which_model_or_contract_they_have(kind):
    registry = {"models": stopwise.models.MODELS, "contracts": stopwise.contracts.TEMPLATES}[kind]
    particular = {each.__module__ for each in registry.values()}
    reaches_in = re.compile(rf"request\.{kind.removesuffix('s')}\b")
    asking = [
        path.name
        for path in GENERAL_METHODS
        if reaches_in.search(path.read_text(encoding="utf-8"))
        or any(".".join(["stopwise", *name[:2]]) in particular for name in imports(path))
    ]
    assert asking == []


def test_no_folder_holds_a_cycle_of_imports():
    """Among its files and folders. So the methods have an order too, and so have the rooms of each."""
    needs = defaultdict(set)
    for path in (each for each in SOURCES if each.stem != "__init__"):
        own = path.relative_to(PACKAGE).with_suffix("").parts
        for name in imports(path, for_types=False):
            if apart := [depth for depth, (a, b) in enumerate(zip(own, name, strict=False), 1) if a != b]:
                needs[own[: apart[0]]].add(tuple(name[: apart[0]]))
    TopologicalSorter(needs).prepare()  # raises an error that lists the cycle


def test_what_the_methods_for_plain_options_share_imports_no_method():
    used = {name[1] for path in PACKAGE.glob("methods/vanilla/*.py") for name in imports(path) if name[0] == "methods"}
    assert used <= {"vanilla"}


def test_a_method_reads_only_its_settings_from_the_request():
    """What is priced reaches a method as a deal. Only the test of whether an option is plain looks behind that."""
    settings = {"solver", "outputs", "greeks", "exposure", "model_copy"}
    reading = {
        path.relative_to(PACKAGE / "methods").as_posix()
        for path in PACKAGE.glob("methods/**/*.py")
        for node in ast.walk(tree(path))
        if isinstance(node, ast.Attribute) and node.attr not in settings
        if ast.unparse(node.value).rpartition(".")[2] == "request"
    }
    assert reading <= {"vanilla/deals.py", "european.py"}
