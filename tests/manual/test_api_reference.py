"""The second half of docs/api.md is generated from the docstrings. Run this file to update it."""

import ast
import inspect
import re
from annotationlib import Format
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from textwrap import fill

import pytest

import pykmeans
from pykmeans.estimators.centroid import CentroidModel
from pykmeans.public_names import PUBLIC_NAMES

PAGE = Path(__file__).parents[2] / "docs" / "api.md"
MARKER = "<!-- The rest is from the docstrings: python tests/manual/test_api_reference.py -->\n"
PUBLIC_OBJECTS = {name: getattr(pykmeans, name) for name in pykmeans.__all__} | {
    f"{module}.{name}": getattr(getattr(pykmeans, module), name)
    for module in ("image", "plot", "progress")
    for name in getattr(pykmeans, module).__all__
}
ESTIMATORS = {name: cls for name, cls in PUBLIC_OBJECTS.items() if hasattr(cls, "fit")}


def format_signature(name, function):
    """The call of `function` as `name`, without annotations and `self`."""
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def format_table(heading, rows):
    """A list of the Markdown table of (name, meaning) `rows`, or an empty list without rows."""

    def format_cell(text):
        return " ".join(text.split()).replace("|", r"\|").replace("``", "`")

    lines = [f"| {format_cell(name)} | {format_cell(meaning)} |" for name, meaning in rows]
    return [f"| {heading} | meaning |\n|---|---|\n" + "\n".join(lines)] if lines else []


def parse_entries(section):
    """Yield the names and the meaning of each `names : type` entry in a NumPy-style section."""
    for entry in re.split(r"\n(?! )", section.strip()):
        first_line, _, description = entry.partition("\n")
        names, _, type_text = first_line.partition(" : ")
        meaning = f"{type_text and type_text + '.'} {description}"
        yield ", ".join(f"`{name}`" for name in names.split(", ")), meaning


def format_docstring(public_object):
    """The Markdown paragraphs for the docstring and the members of `public_object`."""
    summary, *sections = re.split(r"\n(\w+)\n-+\n", inspect.getdoc(public_object))
    sections = dict(zip(sections[::2], sections[1::2], strict=True))
    summary, prompt, example = summary.partition(">>>")
    paragraphs = [summary.strip().replace("``", "`")]
    for heading in ("Parameters", "Attributes"):
        if heading in sections:
            paragraphs += format_table(heading.lower()[:-1], parse_entries(sections[heading]))
    paragraphs += format_members(public_object)
    example = sections.get("Examples", prompt + example).strip()
    return [*paragraphs, f"```pycon\n{example}\n```"] if example else paragraphs


def parse_fields(cls):
    """Yield each field and property of `cls` with its docstring, which only the source holds."""
    # An exported class gives "pykmeans" as its module, where `inspect` would not find its source.
    module = PUBLIC_NAMES.get(cls.__name__)
    source = inspect.getsource(import_module(f"pykmeans.{module}" if module else cls.__module__))
    [definition] = (
        node for node in ast.parse(source).body if getattr(node, "name", "") == cls.__name__
    )
    for node, next_node in pairwise([*definition.body, None]):
        if isinstance(node, ast.AnnAssign):
            docstring = next_node.value.value if isinstance(next_node, ast.Expr) else ""
            yield f"`{node.target.id}`", docstring
    for name, member in vars(cls).items():
        if isinstance(member, property):
            yield f"`{name}`", member.__doc__ or ""


def is_in_pykmeans(value):
    return (getattr(value, "__module__", None) or "").startswith("pykmeans")


def is_record(value):
    """Whether `value` is a result class of pykmeans, as opposed to an estimator or a function."""
    return is_in_pykmeans(value) and inspect.isclass(value) and not hasattr(value, "fit")


def format_members(public_object):
    """The paragraphs on the fields and methods of a class, or on the result of a function."""
    if not inspect.isclass(public_object):
        result_type = inspect.signature(public_object).return_annotation
        for name, candidate in PUBLIC_OBJECTS.items():
            if candidate is result_type:
                return [f"Returns [`{name}`](#{name.lower().replace('.', '')})."]
        fields = parse_fields(result_type) if is_record(result_type) else []
        return format_table("field of the result", fields)
    methods, inherited_names = [], []
    for name, method in inspect.getmembers(public_object, inspect.isroutine):
        is_public = not re.fullmatch(r"_.*|set_\w+_request", name)
        if not (is_public and callable(method) and is_in_pykmeans(method)):
            continue
        if public_object is not pykmeans.KMeans and method is getattr(CentroidModel, name, None):
            inherited_names.append(f"`{name}`")
        else:
            summary = inspect.getdoc(method).split("\n\n")[0]
            methods.append((f"`{format_signature(name, method)}`", summary))
    return [
        *format_table("field", parse_fields(public_object) if is_record(public_object) else []),
        *format_table("method", methods),
        *([f"As in [`KMeans`](#kmeans): {', '.join(inherited_names)}."] if inherited_names else []),
    ]


def generate_reference():
    paragraphs = []
    for name in sorted(PUBLIC_OBJECTS, key=lambda name: ("." in name, name.lower())):
        paragraphs.append(f"## `{name}`")
        if not is_record(public_object := PUBLIC_OBJECTS[name]):
            signature = format_signature(name, public_object)
            signature = fill(signature, 96, subsequent_indent="    ", break_on_hyphens=False)
            paragraphs.append(f"```text\n{signature}\n```")
        paragraphs += format_docstring(public_object)
    return "\n" + "\n\n".join(paragraphs) + "\n"


def test_the_generated_part_matches_the_docstrings():
    generated_part = PAGE.read_text(encoding="utf-8").partition(MARKER)[2]
    assert generated_part == generate_reference(), f"Run {__file__}."


def test_the_index_has_every_name():
    index = PAGE.read_text(encoding="utf-8").partition(MARKER)[0]
    assert [name for name in dir(pykmeans) if f"`{name}`" not in index] == []


@pytest.mark.parametrize("cls", ESTIMATORS.values(), ids=ESTIMATORS)
def test_an_estimator_documents_exactly_its_parameters(cls):
    section = re.search(r"Parameters\n-+\n(.*?)\n\n", inspect.getdoc(cls), re.S)[1]
    documented = re.findall(r"`(\w+)`", "".join(names for names, _ in parse_entries(section)))
    assert sorted(documented) == sorted(inspect.signature(cls).parameters)


if __name__ == "__main__":
    index = PAGE.read_text(encoding="utf-8").partition(MARKER)[0]
    PAGE.write_text(index + MARKER + generate_reference(), encoding="utf-8")
