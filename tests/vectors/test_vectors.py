"""Fixed inputs with the reference's results, which every platform and release must reproduce.

Running this file adds the expected result to each case that has none. It never changes one.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import pykmeans

VECTORS_PATH = Path(__file__).with_name("vectors.json")
VECTORS = json.loads(VECTORS_PATH.read_text(encoding="utf-8"))


def fit_case(case, backend):
    """The result of fitting `case` on `backend`, as JSON values, which preserve a float's bits."""
    dataset = VECTORS["data"][case["data"]]
    model = getattr(pykmeans, case["estimator"])(**case["options"], backend=backend)
    model.fit(np.array(dataset["rows"], dataset["dtype"]), sample_weight=dataset.get("weights"))
    centers, labels = model.cluster_centers_.tolist(), model.labels_.tolist()
    return {"centers": centers, "labels": labels, "inertia": model.inertia_}


@pytest.mark.parametrize("backend", ["rust", "reference"])
@pytest.mark.parametrize("case", VECTORS["cases"])
def test_fit_reproduces_the_recorded_result_exactly(case, backend):
    assert fit_case(case, backend) == case["expected"]


if __name__ == "__main__":
    for case in VECTORS["cases"]:
        case["expected"] = case.get("expected") or fit_case(case, "reference")
    # One line for each dataset and each case.
    dataset_lines = ",\n".join(
        f"{json.dumps(name)}: {json.dumps(dataset)}" for name, dataset in VECTORS["data"].items()
    )
    case_lines = ",\n".join(map(json.dumps, VECTORS["cases"]))
    VECTORS_PATH.write_text(
        f'{{"data": {{\n{dataset_lines}\n}}, "cases": [\n{case_lines}\n]}}\n', encoding="utf-8"
    )
