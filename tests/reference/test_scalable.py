"""k-means‖ seeding on an input whose result is known."""

import numpy as np

from pykmeans import KMeans


def test_scalable_seeding_selects_every_distinct_row(backend):
    X = np.repeat([0.0, 1, 1e3, 1e6, 1e9, 1e12, 1e15, 1e18, 1e21], 3)[:, None]
    model = KMeans(9, init="k-means||", max_iter=1, random_state=0, backend=backend).fit(X)
    assert (model.inertia_, model.converged_) == (0, True)
