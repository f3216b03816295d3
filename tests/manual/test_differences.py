"""docs/scikit-learn.md names each parameter, default, method and attribute that differs from the
installed scikit-learn."""

import inspect
import re
from pathlib import Path

import pytest
from sklearn import cluster, metrics, mixture, neighbors
from sklearn.datasets import load_iris

import pykmeans

PAGE_TEXT = (Path(__file__).parents[2] / "docs" / "scikit-learn.md").read_text(encoding="utf-8")
SKLEARN_COUNTERPARTS = {
    name: getattr(module, name)
    for module in (cluster, metrics, mixture, neighbors)
    for name in pykmeans.__all__
    if hasattr(module, name)
}


def collect_parameters(function):
    """Return the name, kind and default of each parameter of `function`."""
    parameters = inspect.signature(function).parameters.values()
    return {(parameter.name, parameter.kind, parameter.default) for parameter in parameters}


def collect_interface(function_or_class):
    """Return a tuple for each parameter, public member and method parameter, its name first."""
    entries = collect_parameters(function_or_class)
    if function_or_class is pykmeans.k_means:
        # Its **options are the parameters of KMeans.
        options = collect_parameters(pykmeans.KMeans)
        entries |= {entry for entry in options if entry[0] != "n_clusters"}
    if inspect.isclass(function_or_class):
        model = function_or_class().fit(*load_iris(return_X_y=True))
        # The set_..._request methods only repeat the parameters of the other methods.
        for name in (name for name in dir(model) if not re.match(r"_|set_\w+_request", name)):
            member = getattr(model, name, None)
            entries.add((name,))
            if inspect.ismethod(member):
                entries |= {(*entry, name) for entry in collect_parameters(member)}
    return entries


def collect_documented_identifiers(name):
    """Return the identifiers in backticks in the tables that apply to the public `name`."""
    sections = [
        section
        for section in PAGE_TEXT.split("\n## ")
        if f"`{name}`" in section or section.startswith("All")
    ]
    table_rows = " ".join(re.findall(r"^\|.*", "\n".join(sections), re.M))
    return set(re.findall(r"\w+", " ".join(re.findall(r"`(.*?)`", table_rows))))


@pytest.mark.parametrize("name", SKLEARN_COUNTERPARTS)
def test_each_interface_difference_is_documented(name):
    interface = collect_interface(getattr(pykmeans, name))
    differences = interface ^ collect_interface(SKLEARN_COUNTERPARTS[name])
    assert {entry[0] for entry in differences} - collect_documented_identifiers(name) == set()
