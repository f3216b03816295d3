"""The commands quantize and segment."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 30, 4), np.uint8)


@pytest.mark.parametrize("command", ["quantize", "segment"])
def test_output_is_a_palette_png(run_command, command):
    pixels = PIXELS.copy()
    pixels[:5, :, 3], pixels[5:, :, 3] = 0, 255
    Image.fromarray(pixels).save("in.png")
    report = run_command(f"{command} in.png -k 7 --out out.png --json").json
    with Image.open("out.png") as output:
        assert (output.mode, output.size, len(output.getcolors())) == ("P", (30, 20), 7)
        output_pixels = np.asarray(output.convert("RGBA"))
    assert (output_pixels[..., 3] == pixels[..., 3]).all()
    assert np.unique(output_pixels.reshape(-1, 4), axis=0).tolist() == sorted(report["palette"])


def test_invalid_images_and_options_are_rejected(run_command):
    Image.fromarray(PIXELS).save("in.png")
    assert "would overwrite" in run_command("quantize in.png -k 2 --out in.png").error
    assert "writes .png" in run_command("quantize in.png -k 2 --out out.jpg").error
    assert "holds 256 colors" in run_command("quantize in.png -k 257 --out out.png").error
    assert "compactness" in run_command("segment in.png -k 2 --out out.png --compactness nan").error
    Path("truncated.png").write_bytes(Path("in.png").read_bytes()[:900])
    assert (
        "truncated.png: this image cannot be"
        in run_command("segment truncated.png -k 2 --out out.png").error
    )
    assert "not an image" in run_command("quantize t.csv -k 2 --out out.png", table="x\n").error
    assert not Path("out.png").exists()
