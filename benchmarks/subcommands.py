"""For each subcommand, its arguments and the script that a user would otherwise write.

Both run in a directory that holds table.csv, image.png and the model that each has saved.
"""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from costs import compute_class_inertia, compute_squared_error
from PIL import Image
from synthetic_data import HeldOutInput

PYKMEANS_COMMAND = [sys.executable, "-m", "pykmeans"]

READ_TABLE = "import pandas as pd\ntable = pd.read_csv('table.csv')\n"
IMPORT_SKLEARN = """
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler
"""
WRITE_LABELS = """
table["cluster"] = model.predict(rows := table.copy())
table["distance"] = model.transform(rows).min(axis=1)
table.to_csv("out.csv", index=False)
"""
FIT_MODEL = """
import joblib
from sklearn.pipeline import make_pipeline
model = make_pipeline(StandardScaler(), KMeans({k}, n_init=3, random_state=0)).fit(table)
joblib.dump(model, "peer.model")
"""
LOAD_MODEL = "import joblib\nmodel = joblib.load('peer.model')"
CHOOSE_K = """
from sklearn.metrics import silhouette_score
X = StandardScaler().fit_transform(table)
for k in range(2, 11):
    labels = KMeans(k, random_state=0).fit_predict(X)
    print(silhouette_score(X, labels, sample_size=5000, random_state=0))
"""
FIND_BREAKS = """
import ckmeans, numpy as np
edges = [members.max() for members in ckmeans.ckmeans(table["x0"].to_numpy(), {k})]
table["class"] = np.searchsorted(edges[:-1], table["x0"])
table.to_csv("out.csv", index=False)
"""
READ_IMAGE = "from PIL import Image\nimage = Image.open('image.png')\n"
QUANTIZE_IMAGE = "image.quantize({k}, Image.Quantize.MEDIANCUT).save('out.png')"
SEGMENT_IMAGE = """
import numpy as np
from skimage import color, segmentation
pixels = np.asarray(image)
regions = segmentation.slic(pixels, {k}, 20, enforce_connectivity=False)
Image.fromarray(color.label2rgb(regions, pixels, kind="avg")).save("out.png")
"""


class Subcommand(NamedTuple):
    arguments: str
    peer: str = ""
    peer_script: str = ""


SUBCOMMANDS = {
    "fit": Subcommand(
        "table.csv -k {k} --starts 3 --out out.csv --model pykmeans.model",
        "pandas, scikit-learn",
        READ_TABLE + IMPORT_SKLEARN + FIT_MODEL + WRITE_LABELS,
    ),
    "predict": Subcommand(
        "table.csv --model pykmeans.model --out out.csv",
        "pandas, scikit-learn",
        READ_TABLE + LOAD_MODEL + WRITE_LABELS,
    ),
    "choose-k": Subcommand(
        "table.csv", "pandas, scikit-learn", READ_TABLE + IMPORT_SKLEARN + CHOOSE_K
    ),
    "verify": Subcommand("table.csv --model pykmeans.model --rows 300"),
    "breaks": Subcommand(
        "table.csv --column x0 -k {k} --out out.csv", "pandas, ckmeans", READ_TABLE + FIND_BREAKS
    ),
    "codebook": Subcommand("rows.npy -k {k} --model codebook.model"),
    "nearest": Subcommand("rows.npy --model codebook.model -m 2 --out out.npy"),
    "quantize": Subcommand("image.png -k {k} --out out.png", "Pillow", READ_IMAGE + QUANTIZE_IMAGE),
    "segment": Subcommand(
        "image.png -k {k} --out out.png", "scikit-image", READ_IMAGE + SEGMENT_IMAGE
    ),
}


def build_commands(name: str, k: int) -> list[list[str]]:
    """Return the command for the subcommand `name`, then its peer's if it has one."""
    arguments, _, peer_script = (text.format(k=k) for text in SUBCOMMANDS[name])
    command = [*PYKMEANS_COMMAND, name, *arguments.split()]
    return [command, [sys.executable, "-c", peer_script]] if peer_script else [command]


def run_command(command: list[str], directory: Path) -> None:
    subprocess.run(command, cwd=directory, check=True, stdout=subprocess.DEVNULL)


def write_input_files(name: str, data: HeldOutInput, directory: Path) -> None:
    """Write the files that the subcommand `name` reads, unless `directory` has them."""
    if not (directory / "table.csv").exists():
        data.frame.round(3).to_csv(directory / "table.csv", index=False)
        np.save(directory / "rows.npy", data.rows)
        run_command(build_commands("codebook", data.k)[0], directory)
        Image.fromarray(data.image).save(directory / "image.png")
    if name in ("predict", "verify") and not (directory / "peer.model").exists():
        for command in build_commands("fit", data.k):
            run_command(command, directory)


def compute_output_error(name: str, data: HeldOutInput, directory: Path) -> float:
    """Return the squared error of the output file in `directory`, or NaN if `name` writes none."""
    if name in ("quantize", "segment"):
        return compute_squared_error(Image.open(directory / "out.png").convert("RGB"), data.image)
    if name in ("choose-k", "verify", "codebook", "nearest"):
        return np.nan
    table = pd.read_csv(directory / "out.csv")
    if name == "breaks":
        return compute_class_inertia(table["x0"].to_numpy(), table["class"].to_numpy())
    return float(np.square(table["distance"]).sum())
