"""X-means and G-means find the same groups on both backends."""

import re

import pytest
from assertions import serialize_fit_result
from hypothesis import given, reject
from hypothesis import strategies as st
from strategies import draw_problem, reduce_examples

from pykmeans import GMeans, XMeans


@pytest.mark.parity
@pytest.mark.filterwarnings("ignore:X has .* separate groups")
@pytest.mark.parametrize(("estimator_class", "options"), [(XMeans, {}), (GMeans, {"alpha": 0.1})])
@reduce_examples(10)
@given(draw_problem(200), st.integers(1, 3), st.integers(0, 5))
def test_both_backends_find_the_same_clusters(
    estimator_class, options, problem, min_clusters, extra_clusters
):
    X, weights, _, rng = problem
    limits = {"min_clusters": min_clusters, "max_clusters": min_clusters + extra_clusters}
    seed = int(rng.integers(2**32))

    def fit_and_serialize(backend):
        model = estimator_class(**limits, **options, random_state=seed, backend=backend)
        return serialize_fit_result(model.fit(X, sample_weight=weights))

    try:
        expected = fit_and_serialize("reference")
    except ValueError as error:
        with pytest.raises(ValueError, match=re.escape(str(error))):
            fit_and_serialize("rust")
        reject()
    assert fit_and_serialize("rust") == expected
