"""Maps the names in stored models to the names in the code.

A pickle names each class by its module, and each attribute by its name. A model file names the
same classes and attributes, without modules. `STORED_CLASSES` has an entry for each class that has
moved or whose names have changed since a release. This module imports nothing from pykmeans, as
unpickling needs it before any other.
"""

from collections.abc import Mapping
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NamedTuple


class StoredClass(NamedTuple):
    """Both paths are relative to `pykmeans`."""

    stored_path: str
    current_path: str
    attributes: Mapping[str, str] = {}
    """From stored to current name, for each attribute that was renamed."""

    @property
    def stored_module(self) -> str:
        """The full name of the module under which saved pickles refer to the class."""
        return f"pykmeans.{self.stored_path}".rpartition(".")[0]

    @property
    def stored_name(self) -> str:
        """The name that saved models and pickles use for the class, without its module."""
        return self.stored_path.rpartition(".")[2]

    @property
    def current_name(self) -> str:
        """The name of the class in the current code, without its module."""
        return self.current_path.rpartition(".")[2]

    def import_class(self) -> Any:
        """Import and return the class from its current module."""
        module_name = f"pykmeans.{self.current_path}".rpartition(".")[0]
        return getattr(import_module(module_name), self.current_name)


STORED_CLASSES = (
    StoredClass("audit.Report", "Report"),
    StoredClass("backends.family.Variant", "backends.jobs.Variant"),
    StoredClass("decomposition.Decomposition", "analysis.variance.Decomposition"),
    StoredClass("estimators.bisecting.Tree", "estimators.bisecting.Tree"),
    StoredClass(
        "estimators.minibatch.MiniBatchKMeans",
        "MiniBatchKMeans",
        {"_stream": "_state", "_stream_backend": "_state_backend", "_random": "_generator"},
    ),
    StoredClass("estimators.modes.KModes", "KModes", {"_codes": "_encoded_centers"}),
    StoredClass("reference.arithmetic.Precision", "reference.arithmetic.Precision"),
    StoredClass(
        "searches.minibatch.Stream",
        "algorithms.minibatch.MiniBatchState",
        {"sums": "running_sums", "steps": "step_count"},
    ),
    StoredClass("selection.choose.Choice", "analysis.choose_k.Choice"),
    StoredClass("selection.splitting.GMeans", "GMeans"),
    StoredClass("selection.splitting.XMeans", "XMeans"),
    StoredClass("tables.schema.ColumnFormat", "tables.schema.ColumnFormat"),
    StoredClass("uses.features.KMeansFeatures", "KMeansFeatures"),
    StoredClass("uses.nearest_centroid.NearestCentroid", "NearestCentroid"),
    StoredClass("uses.prototypes.Prototypes", "analysis.prototypes.Prototypes"),
    StoredClass("uses.scaling.Scaling", "arrays.scaling.Scaling"),
    StoredClass("uses.segmenter.Segmenter", "Segmenter"),
)
RENAMED_ATTRIBUTES = {entry.current_name: entry.attributes for entry in STORED_CLASSES}


def collect_renamed_attributes(cls: type) -> dict[str, str]:
    """A dictionary from attribute names in saved files to current names, for `cls` and bases."""
    return {
        stored: current
        for base in cls.__mro__
        for stored, current in RENAMED_ATTRIBUTES.get(base.__name__, {}).items()
    }


def rename_to_current(cls: type, attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The stored `attributes` of an instance of `cls`, under the names that the code uses."""
    names = collect_renamed_attributes(cls)
    return {names.get(name, name): value for name, value in attributes.items()}


def rename_to_stored(cls: type, attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The `attributes` of an instance of `cls`, under the names that model files use."""
    names = {current: stored for stored, current in collect_renamed_attributes(cls).items()}
    return {names.get(name, name): value for name, value in attributes.items()}


class ReleasedModuleFinder:
    """An import hook for the modules that pickles name and that no longer exist.

    It is last in `sys.meta_path`, so an existing module takes precedence.
    """

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        """A spec for `name` if saved pickles refer to that module or one inside it, else None."""
        if not name.startswith("pykmeans."):
            return None
        if not any(f"{entry.stored_module}.".startswith(f"{name}.") for entry in STORED_CLASSES):
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Return None, which makes the import system create an ordinary empty module."""

    def exec_module(self, module: ModuleType) -> None:
        """Add to `module` the classes that saved pickles expect in it, under their stored names."""
        for entry in STORED_CLASSES:
            if entry.stored_module == module.__name__:
                setattr(module, entry.stored_name, entry.import_class())
