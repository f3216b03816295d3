"""Only the commands that need an estimator import scikit-learn."""

import subprocess
import sys

from PIL import Image
from sklearn.datasets import load_sample_image

SCRIPT = """
import sys
from pykmeans.cli.main import main
for command in ("quantize", "segment"):
    assert main([command, sys.argv[1], "-k", "2", "--out", sys.argv[1] + ".png"]) == 0
assert main(["breaks", sys.argv[2], "-k", "2"]) == 0
assert "sklearn" not in sys.modules
"""


def test_image_commands_and_breaks_do_not_import_scikit_learn(tmp_path):
    image_path, table_path = tmp_path / "in.png", tmp_path / "in.csv"
    Image.fromarray(load_sample_image("china.jpg")[::12, ::12]).save(image_path)
    table_path.write_text("x\n1.5\n2.5\n9.5\n")
    subprocess.run([sys.executable, "-c", SCRIPT, image_path, table_path], check=True)
