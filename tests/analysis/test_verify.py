import math
from types import SimpleNamespace

import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_iris
from strategies import draw_problem

import pykmeans
from pykmeans import KMeans, Segmenter, verify

X = load_iris().data


@pytest.fixture
def model():
    return KMeans(3, tol=0, random_state=0).fit(X)


@pytest.mark.filterwarnings("ignore:Number of distinct")
@given(
    draw_problem(3000),
    st.sampled_from([1e-4, 0.1, 1e9]),
    st.sampled_from([None, 1]),
    st.sampled_from(["lloyd", "macqueen", "hartigan-wong"]),
)
def test_every_stopping_rule_passes(problem, tol, max_iter, algorithm):
    rows, weights, k, rng = problem
    model = KMeans(k, tol=tol, max_iter=max_iter, algorithm=algorithm, random_state=rng)
    report = verify(rows, model.fit(rows, sample_weight=weights), weights)
    assert report.ok, str(report)


@pytest.mark.filterwarnings("ignore:Number of distinct")
@given(draw_problem(10_000))
def test_every_fixed_point_passes(problem):
    rows, weights, k, rng = problem
    model = KMeans(k, tol=0, random_state=rng).fit(rows, sample_weight=weights)
    report = verify(rows, model, weights)
    assert report.ok, str(report)
    assert report.centers_are_means


def test_model_may_be_any_object_with_the_fitted_attributes():
    model = SimpleNamespace(cluster_centers_=[[1], [9]], labels_=[0, 0, 1], inertia_=2)
    assert str(verify([[0], [2], [9]], model)).splitlines() == [
        "Audit passed",
        "  labels:  each is the nearest center, up to rounding (3 of 3 rows checked)",
        "  inertia: 2.0, as recomputed",
        "  centers: each is the mean of its rows",
    ]


def test_summary_of_an_exact_model():
    rows = [[0], [2], [9]]
    assert str(verify(rows, KMeans(2, init=[[0], [9]]).fit(rows))).splitlines() == [
        "Audit passed",
        "  labels:  each is the nearest center (3 of 3 rows checked)",
        "  inertia: 2.0, exact",
        "  centers: each is the exact mean of its rows",
    ]


def test_wrong_label_is_reported_with_its_row_index(model):
    model.labels_[77] = model.labels_[0]
    report = verify(X, model)
    assert (report.ok, report.wrong_labels) == (False, [77])
    assert "first row 77" in str(report)


def test_inertia_error_of_one_ulp_fails(model):
    model.inertia_ = math.nextafter(model.inertia_, 0)
    assert not verify(X, model)


def test_center_error_of_one_ulp_fails_at_a_fixed_point(model):
    model.cluster_centers_[1, 2] = math.nextafter(model.cluster_centers_[1, 2], 0)
    model.inertia_ = -model.score(X)
    report = verify(X, model)
    assert (report.ok, report.off_centers) == (False, [1])


def test_unconverged_fit_passes_although_its_centers_are_not_means():
    report = verify(X, KMeans(3, init=X[:3], tol=0, max_iter=1).fit(X))
    assert (report.ok, report.centers_are_means) == (True, False)


def test_weighted_fit_fails_if_sample_weight_is_omitted(model):
    assert not verify(X, model.fit(X, sample_weight=np.arange(150))).ok


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scikit_learn_inertia_may_differ_only_by_rounding(dtype):
    rows = X.astype(dtype)
    model = sklearn.cluster.KMeans(3, tol=0, random_state=0).fit(rows)
    assert verify(rows, model).ok
    model.inertia_ *= 1 + 1000 * np.finfo(dtype).eps
    assert not verify(rows, model).inertia_is_correct


@pytest.mark.parametrize("inertia", [math.nan, math.inf, -1.0])
def test_invalid_inertia_fails(model, inertia):
    for fitted in (model, sklearn.cluster.KMeans(3, random_state=0).fit(X)):
        fitted.inertia_ = inertia
        assert not verify(X, fitted)


def test_label_on_the_wrong_side_of_a_tie_fails():
    rows = [[0], [0], [1], [2], [2]]
    model = KMeans(2, init=[[0], [2]]).fit(rows, sample_weight=[1, 1, 0, 1, 1])
    model.labels_[2] = 1
    assert verify(rows, model, [1, 1, 0, 1, 1]).wrong_labels == [2]


def test_near_ties_beyond_the_work_limit_count_as_unchecked(monkeypatch):
    monkeypatch.setattr("pykmeans.analysis.verify.NEAR_TIE_MULTIPLICATIONS", 1)
    rows, weights = [[0], [1], [1], [1], [2]], [1, 0, 0, 0, 1]
    model = KMeans(2, init=[[0], [2]]).fit(rows, sample_weight=weights)
    counts = [verify(rows, model, weights, option).checked_rows for option in ("auto", "all")]
    assert counts == [3, 5]


@pytest.mark.parametrize("name", ["FuzzyCMeans", "KHarmonicMeans", "GaussianMixture"])
def test_soft_estimators_are_refused_by_name(name):
    soft_model = getattr(pykmeans, name)(3, random_state=0)
    for fitted in (soft_model.fit(X), Segmenter(soft_model).fit(X)):
        with pytest.raises(ValueError, match=f"but {name} gives"):
            verify(X, fitted)


def test_scikit_learn_bisecting_is_refused_by_name():
    with pytest.raises(ValueError, match="scikit-learn's BisectingKMeans"):
        verify(X, sklearn.cluster.BisectingKMeans(3).fit(X))


@pytest.mark.parametrize("scale", ["standard", "log", "none"])
@pytest.mark.parametrize("name", ["KMeans", "KMedians", "KMedoids", "SphericalKMeans"])
def test_segmenter_is_audited_with_its_own_attributes(name, scale):
    segmenter = Segmenter(getattr(pykmeans, name)(3, random_state=0), scale=scale).fit(X)
    assert verify(X, segmenter).ok
    segmenter.labels_[7] = (segmenter.labels_[7] + 1) % 3
    segmenter.cluster_centers_[2] += 0.01
    report = verify(X, segmenter)
    assert (report.wrong_labels, report.wrong_centers) == ([7], [2])


def test_segmenter_reports_clusters_in_its_own_numbering():
    rows = [[9.0], [0.0], [1.0]]
    segmenter = Segmenter(KMeans(2, init="first"), scale="none").fit(rows)
    segmenter.model_.cluster_centers_[0] = segmenter.cluster_centers_[1] = 10
    report = verify(rows, segmenter)
    assert (report.off_centers, report.wrong_centers) == ([1], [1])


def test_rows_parameter_limits_the_checked_labels(model):
    assert [verify(X, model, rows=rows).checked_rows for rows in (7, 999, "all")] == [7, 150, 150]


def test_mismatched_data_and_unfitted_models_are_rejected(model):
    with pytest.raises(ValueError, match="150 labels"):
        verify(X[:9], model)
    with pytest.raises(ValueError, match="Fit it"):
        verify(X, KMeans())


@pytest.mark.parametrize(
    ("labels", "message"),
    [([0, 2, 1], r"labels_\[1\] is 2"), ([0, 0, -1], r"\[2\] is -1"), ([0.0, 0, 1], "float64")],
)
def test_invalid_labels_are_rejected(labels, message):
    model = SimpleNamespace(cluster_centers_=[[1], [9]], labels_=labels, inertia_=2)
    with pytest.raises(ValueError, match=f"integers from 0 to 1, but .*{message}"):
        verify([[0], [2], [9]], model)
