"""Runs each script in examples/, and checks what the gallery says about its result."""

import runpy
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[2]
# Indexed by script name: one of its global variables, and a predicate on that variable.
GALLERY_CLAIMS = {
    "patch_features": (
        "accuracy",
        lambda accuracy: accuracy["triangle features"] > accuracy["pixels"] + 0.01,
    ),
    "mouse": (
        "agreement",
        lambda agreement: agreement["Gaussian mixture (EM)"] > 0.9 > agreement["k-means"],
    ),
    "depots": ("max_load", lambda load: load["no limit"] > 1.25 >= load["at most 1.25× the mean"]),
    "market_segments": ("choice", lambda choice: choice.k == 4),
}


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("examples/*.py")))
def test_each_example_writes_its_gallery_image(name, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    variables = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    pyplot.close("all")
    [image_path] = tmp_path.iterdir()
    assert (ROOT / "docs" / "gallery" / image_path.name).exists()
    if name in GALLERY_CLAIMS:
        variable_name, is_as_claimed = GALLERY_CLAIMS[name]
        assert is_as_claimed(variables[variable_name])
