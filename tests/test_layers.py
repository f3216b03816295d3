"""The imports within pykmeans follow the order of its layers, and form no cycle."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import pykmeans

# A layer imports only from itself and from those before it. "" is `pykmeans/__init__.py`.
LAYERS = [
    "_native",
    "public_names",
    "migrations",
    "reference",
    "formatting",
    "templates",
    "progress",
    "atomic_write",
    "thread_limit",
    "float_mode",
    "engine",
    "arrays",
    "backends",
    "validation",
    "tables",
    "algorithms",
    "optimal",
    "segments",
    "estimators",
    "analysis",
    "image",
    "plot",
    "storage",
    "patching",
    "",
    "cli",
    "__main__",
]
PACKAGE_DIRECTORY = Path(pykmeans.__file__).parent


def get_module_name(path):
    parts = path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


def get_layer(module):
    return f"{module}.".split(".")[1]


SOURCE_FILES = {get_module_name(path): path for path in PACKAGE_DIRECTORY.rglob("*.py")}
MODULES = {*SOURCE_FILES, "pykmeans._native"}


def list_imports(module):
    """The modules that `module` imports anywhere, also in functions and under TYPE_CHECKING."""
    path = SOURCE_FILES[module]
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    imports = set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            imports.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            members = (f"{source}.{alias.name}" for alias in node.names)
            imports.update(member if member in MODULES else source for member in members)
    return imports


IMPORTS = {module: list_imports(module) for module in SOURCE_FILES}
INTERNAL_IMPORTS = {module: imports & MODULES for module, imports in IMPORTS.items()}


def list_importing_layers(*packages):
    """The layers that import any of `packages` or their submodules."""
    prefixes = tuple(f"{package}." for package in packages)
    return {
        get_layer(module)
        for module, imports in IMPORTS.items()
        if any(f"{name}.".startswith(prefixes) for name in imports)
    }


def test_every_module_belongs_to_a_layer():
    assert set(map(get_layer, MODULES)) == set(LAYERS)


def test_no_module_imports_from_a_later_layer():
    violations = [
        f"{module} imports {imported}"
        for module, imports in INTERNAL_IMPORTS.items()
        for imported in imports
        if LAYERS.index(get_layer(imported)) > LAYERS.index(get_layer(module))
    ]
    assert violations == []


def test_imports_form_no_cycle():
    # A cycle raises CycleError, which lists its modules.
    assert set(TopologicalSorter(INTERNAL_IMPORTS).static_order()) == MODULES


def test_only_the_lowest_layers_import_the_extension():
    layers = list_importing_layers("pykmeans._native")
    assert layers == {"thread_limit", "float_mode", "engine", "arrays", "backends"}


def test_only_arrays_and_the_backends_import_dask():
    assert list_importing_layers("dask") == {"arrays", "backends"}
    assert list_importing_layers("distributed", "pykmeans.backends.dask") == {"backends"}


def test_only_the_backends_and_storage_import_a_specific_backend():
    layers = list_importing_layers("pykmeans.backends.rust", "pykmeans.backends.reference")
    assert layers == {"backends", "storage"}


@pytest.mark.parametrize(
    "statement",
    [
        "import pykmeans.image; pykmeans.image.quantize([[0, 1], [8, 9]], 2)",
        "from pykmeans import natural_breaks; natural_breaks([0, 1, 9], 2)",
        "sys.argv[1:] = ['--help']; runpy.run_module('pykmeans', run_name='__main__')",
    ],
)
def test_light_entry_points_do_not_load_scikit_learn_or_scipy(statement):
    report = "atexit.register(lambda: print('sklearn' in sys.modules or 'scipy' in sys.modules))"
    code = f"import atexit, runpy, sys; {report}; {statement}"
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert result.stdout.splitlines()[-1] == "False"
