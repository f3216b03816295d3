"""The manual's examples run, and its links resolve.

A page's code blocks run in order, in `example_directory`, with the variables of `create_namespace`.
A block that cannot run here has `<!-- not run: the reason -->` on the line above it.
"""

import math
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import make_blobs

import pykmeans
from pykmeans.cli.main import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CODE_BLOCK = re.compile(r"(<!-- not run: .+ -->\s+)?^ *```(\w*)\n((?s:.*?))^ *```$", re.M)
EXECUTED_LANGUAGES = {"python", "sh"}
# Not run here. The pycon blocks of the API reference are docstrings, which run as doctests.
DISPLAYED_LANGUAGES = {"", "json", "pycon", "rust", "text", "toml"}
# Skipped: these install, test or time the repository, which .ci/ and benchmarks/ cover.
TOOLING_COMMAND = re.compile(
    r"(\w+=\S+ )*(\S+/)?(pip|cargo|pytest|python3? (-m venv|benchmarks/))|\.ci/"
)

X, y = make_blobs(1200, 3, centers=4, random_state=0)
FRAME = pd.DataFrame(X.round(2), columns=["income", "spend", "visits"]).assign(
    region=np.array(["north", "south", "east", "west"])[y], plan=np.where(y % 2, "free", "paid")
)


@pytest.fixture
def example_directory(tmp_path, monkeypatch):
    """Change to a temporary directory with the files that the examples read."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples" / "data", "examples/data")
    FRAME.to_csv("customers.csv", index=False)
    FRAME[::9].to_csv("new.csv", index=False)
    Image.fromarray((X % 1 * 255).astype(np.uint8).reshape(30, 40, 3)).save("photo.jpg")
    pykmeans.save(pykmeans.Segmenter().fit(FRAME.iloc[:, :3]), "segments.model")


def create_namespace():
    """Return the variables that the examples use without defining them."""
    model = pykmeans.KMeans(4, random_state=0).fit(X)
    modules = {"math": math, "np": np, "pykmeans": pykmeans, "KMeans": pykmeans.KMeans}
    data = {"X": X.copy(), "y": y, "frame": FRAME.copy(), "embeddings": X.astype(np.float32)}
    fitted = {"model": model, "centers": model.cluster_centers_, "k": 4}
    return {"__name__": "__main__", **modules, **data, **fitted}


def run_shell_block(script):
    for command in re.split(r"\n| && ", script.replace("\\\n", "").strip()):
        words = shlex.split(command := command.replace(".venv/bin/", ""), comments=True)
        if not words or TOOLING_COMMAND.match(command):
            continue
        if words[0] == "pykmeans" and not re.search(r"[|<>$*;]", command):
            # A subprocess would spend a second on imports.
            assert main(words[1:]) == 0, command
        else:
            path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
            arguments = ["bash", "-eo", "pipefail", "-c", command]
            subprocess.run(arguments, check=True, env=os.environ | {"PATH": path})


def run_page(text, filename):
    """Run the code blocks of the Markdown `text`. Tracebacks name `filename` and its lines."""
    namespace = create_namespace()
    for block in CODE_BLOCK.finditer(text):
        skip_marker, language, code = block.groups()
        assert language in EXECUTED_LANGUAGES | DISPLAYED_LANGUAGES
        if language == "python":
            line_padding = "\n" * text.count("\n", 0, block.start(3))
            program = compile(line_padding + dedent(code), filename, "exec")
            if not skip_marker:
                exec(program, namespace)
        elif language == "sh" and not skip_marker:
            run_shell_block(code)


@pytest.mark.usefixtures("example_directory")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page):
    run_page(page.read_text(encoding="utf-8"), str(page))


@pytest.mark.usefixtures("example_directory")
@pytest.mark.parametrize(
    ("block", "error"),
    [
        ("```python\nKMeans(0).fit(X)\n```", ValueError),
        ("```sh\npip install . && .venv/bin/pykmeans fit absent.csv -k 2\n```", AssertionError),
        ("```sh\nfalse | cat\n```", subprocess.CalledProcessError),
    ],
)
def test_a_broken_example_fails_unless_marked_as_not_run(block, error):
    with pytest.raises(error):
        run_page(block, "page")
    run_page(f"<!-- not run: it is broken -->\n{block}", "page")


def read_prose(page):
    """Return the text of `page` without its code blocks."""
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_target_exists(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_prose(page)):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", read_prose(target).lower(), re.M)
            anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
            assert anchor in anchors
