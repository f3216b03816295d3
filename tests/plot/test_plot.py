"""What each plot draws, read back from the matplotlib axes."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, load_iris
from sklearn.decomposition import PCA
from sklearn.metrics import silhouette_score

import pykmeans
from pykmeans import GaussianMixture, KMeans, KModes, Segmenter, choose_k, plot
from pykmeans.tables.schema import CodedTable, ColumnFormat

IRIS = load_iris().data


@pytest.fixture
def ax():
    return Figure(figsize=(3, 2), dpi=40).subplots()


def test_border_between_two_cells_is_midway_between_their_centers(ax):
    X = [[0, 0], [0, 2], [10, 0], [14, 2]]
    assert plot.clusters(X, KMeans.from_centers([[0, 1], [12, 1]]), ax=ax) is ax
    [cell_image] = ax.images
    rgba_row = np.asarray(cell_image.get_array())[0]
    x_coordinates = np.linspace(*cell_image.get_extent()[:2], len(rgba_row))
    # Only the border is almost opaque.
    assert_allclose(x_coordinates[rgba_row[:, 3] > 0.5], [6], atol=0.03)
    assert_allclose(rgba_row[[0, -1], :3], plot.colors(2))


def test_axis_labels_give_the_explained_variance_of_each_component(ax):
    plot.clusters(IRIS, KMeans(3, random_state=0).fit(IRIS), ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("component 1 (92%)", "component 2 (5%)")


@pytest.mark.parametrize("column_count", [1, 2, 4])
@pytest.mark.parametrize("plot_function", [plot.clusters, plot.profile, plot.silhouette])
def test_column_names_are_not_parsed_as_mathtext(ax, plot_function, column_count):
    X = pd.DataFrame(IRIS[:, :column_count]).add_prefix("$\\bad{$")
    model = GaussianMixture(2, random_state=0).fit(X)
    for model_or_labels in (model, 2 * model.predict(X)):
        assert plot_function(X, model_or_labels, ax=ax) is ax
    ax.figure.savefig(io.BytesIO())


def test_profile_is_in_standard_deviations(ax):
    plot.profile([[0, 5], [0, 5], [4, 5], [4, 5]], [0, 0, 1, 1], ax=ax)
    assert ax.images[0].get_array().tolist() == [[-1, 1], [0, 0]]


def test_silhouette_plot_marks_the_mean_silhouette(ax):
    model = KMeans(3, random_state=0).fit(IRIS)
    plot.silhouette(IRIS, model, ax=ax)
    assert_allclose(ax.lines[0].get_xdata()[0], silhouette_score(IRIS, model.labels_))


def test_elbow_plots_the_inertia_and_marks_the_chosen_k(ax):
    choice = choose_k(IRIS, [2, 3, 5], random_state=0)
    curve, chosen_k_line = plot.elbow(choice, ax=ax).lines
    assert_allclose(curve.get_xydata()[:2], [[2, 152.348], [3, 78.851]], atol=0.01)
    assert chosen_k_line.get_xdata()[0] == choice.k


@pytest.mark.parametrize(
    ("n_steps", "expected_path"), [(0, [1]), (1, [1, 5]), (None, [1, 5, 7, 11])]
)
def test_steps_plots_the_path_of_each_center(ax, n_steps, expected_path):
    plot.steps([[0, 0], [1, 0], [3, 0], [11, 0]], [[0, 0], [1, 0]], n_steps, ax=ax)
    assert list(ax.lines[1].get_xdata()) == expected_path


@pytest.mark.parametrize(
    ("labels", "message"),
    [([0, 1], r"values of shape \(2,\)"), ([0] * 149 + [-1], "row 149 has label -1")],
)
def test_invalid_labels_are_rejected(ax, labels, message):
    with pytest.raises(ValueError, match=f"150 integer labels.*{message}"):
        plot.clusters(IRIS, labels, ax=ax)


def get_mean_silhouette(X, model, ax):
    """Fit `model`, plot its silhouettes, and return the position of the line at their mean."""
    return plot.silhouette(X, model.fit(X), ax=ax).lines[-1].get_xdata()[0]


@pytest.mark.parametrize(
    ("name", "options", "metric"),
    [
        ("SphericalKMeans", {}, "cosine"),
        ("KMedians", {}, "manhattan"),
        ("KMedoids", {"metric": "chebyshev"}, "chebyshev"),
        ("KModes", {"categorical": "all"}, "hamming"),
    ],
)
def test_silhouette_plot_uses_the_metric_of_the_model(ax, name, options, metric):
    X = np.vstack([IRIS, np.zeros((2, 4))])
    model = getattr(pykmeans, name)(3, random_state=0, **options)
    assert_allclose(
        get_mean_silhouette(X, model, ax), silhouette_score(X, model.labels_, metric=metric)
    )
    segmenter = Segmenter(model)
    mean = get_mean_silhouette(X, segmenter, ax)
    assert_allclose(mean, silhouette_score(segmenter.scaled(X), segmenter.labels_, metric=metric))


@pytest.mark.filterwarnings("error")
def test_silhouette_of_flats_uses_the_distances_to_the_flats(ax):
    # Each row is at distance 1 from its own axis, and 10 or 20 from the other axis.
    rows = [[along, across] for along in (-20, -10, 10, 20) for across in (-1, 1)]
    frame = pd.DataFrame(rows + [row[::-1] for row in rows], columns=["x", "y"])
    model = pykmeans.KFlats(2, random_state=0)
    for clusterer in model, Segmenter(model):
        assert_allclose(get_mean_silhouette(frame, clusterer, ax), (0.9 + 0.95) / 2)
    with pytest.raises(ValueError, match="at least 2 clusters"):
        get_mean_silhouette(frame, pykmeans.KFlats(1), ax)


def test_precomputed_distances_are_plotted(ax):
    distances, model = cdist(IRIS, IRIS), pykmeans.KMedoids(3, metric="precomputed", random_state=0)
    assert_allclose(
        get_mean_silhouette(distances, model, ax), silhouette_score(IRIS, model.labels_)
    )
    assert not plot.clusters(distances, model, ax=ax).images


def test_minkowski_silhouette_uses_the_feature_weights_of_the_other_row(ax):
    model = pykmeans.MinkowskiWeightedKMeans(3, p=3, random_state=0)
    mean = get_mean_silhouette(IRIS, model, ax)
    differences = (IRIS[:, None] - IRIS) * model.feature_weights_[model.labels_]
    distances = np.linalg.norm(differences, 3, axis=2)
    assert_allclose(mean, silhouette_score(distances, model.labels_, metric="precomputed"))


def test_mixed_frame_is_plotted_by_category(ax):
    frame = pd.DataFrame({"plan": ["$a$", "$a$", "b", "b"], "amount": [0.0, 1, 4, 5]})
    model = KModes(2, gamma=7, init=frame.iloc[[0, 3]])
    # For the rows 0 and 1, a = 1 and b = 27.5 or 19.5. The others mirror them.
    assert_allclose(get_mean_silhouette(frame, model, ax), 1 - (1 / 27.5 + 1 / 19.5) / 2)
    plot.clusters(frame, model, ax=ax)
    tick_labels = plot.profile(frame, model, ax=ax).get_yticklabels()
    assert [label.get_text() for label in tick_labels] == ["plan = $a$", "plan = b", "amount"]
    assert not any(label.get_parse_math() for label in tick_labels)
    assert_allclose(ax.images[0].get_array()[:2], [[1, -1], [-1, 1]])


def test_sparse_rows_give_the_plots_of_dense_rows(ax):
    X = np.column_stack([IRIS * (IRIS > 3), np.full(150, 0.1)])
    model = KMeans(3, random_state=0).fit(X)
    for rows in (X, csr_array(X)):
        plot.clusters(rows, model, cells=False, ax=ax)
        plot.profile(rows, model, ax=ax)
        plot.silhouette(rows, model, ax=ax)
    assert_allclose(ax.collections[0].get_offsets(), ax.collections[2].get_offsets(), atol=1e-9)
    assert_allclose(*(image.get_array() for image in ax.images), atol=1e-9)
    assert_allclose(*(line.get_xdata() for line in ax.lines))


def test_profile_of_many_clusters_has_integer_ticks_and_a_color_bar(ax):
    plot.profile(IRIS, np.arange(150) % 20, ax=ax)
    assert not (ax.get_xticks() % 1).any()
    assert ax.images[0].colorbar is not None


def test_long_names_keep_their_distinct_endings(ax):
    plot.clusters(IRIS[:, :2], [0] * 150, names=["x" * 50 + "2020", "x" * 50 + "2021"], ax=ax)
    assert (ax.get_xlabel()[-4:], ax.get_ylabel()[-4:]) == ("2020", "2021")


def read_drawn_values(X, plot_function, *arguments, **options):
    """The title and labels of a new plot, and the arrays that it draws other than the rows."""
    ax = plot_function(X, *arguments, ax=Figure().subplots(), **options)
    texts = [ax.get_title(), ax.get_xlabel(), *(text.get_text() for text in ax.texts)]
    if plot_function is plot.profile:
        return [*texts, *map(str, ax.get_xticklabels())], [ax.images[0].get_array()]
    arrays = [collection.get_offsets() for collection in ax.collections[1:]]
    heights = [bar.get_height() for bars in ax.containers for bar in bars]
    return texts, [*arrays, heights, *(line.get_xydata() for line in ax.lines)]


@pytest.mark.parametrize("convert", [np.asarray, csr_array])
@pytest.mark.parametrize(
    ("plot_function", "column_count"),
    [
        (plot.clusters, 1),
        (plot.clusters, 4),
        (plot.profile, 4),
        (plot.silhouette, 4),
        (plot.steps, 4),
    ],
)
def test_integer_weights_give_the_plot_of_repeated_rows(plot_function, column_count, convert):
    X, counts = IRIS[:, :column_count], np.arange(150) % 4 * (1 + np.arange(150) // 100)
    labels = np.arange(150) // 50
    arguments = (X[::50],) * 2 if plot_function is plot.steps else (labels, labels.repeat(counts))
    texts, arrays = read_drawn_values(convert(X), plot_function, arguments[0], sample_weight=counts)
    expected_texts, expected = read_drawn_values(X.repeat(counts, 0), plot_function, arguments[1])
    assert texts == expected_texts
    for array, expected_array in zip(arrays, expected, strict=True):
        assert_allclose(array, expected_array, atol=1e-9)


def test_point_areas_follow_the_weights(ax):
    plot.clusters([[0, 0], [1, 1], [2, 0]], [0, 0, 1], sample_weight=[1, 3, 0], ax=ax)
    small_area, large_area = ax.collections[0].get_sizes()
    assert large_area == 3 * small_area


def test_projection_of_many_columns_is_that_of_scikit_learn(ax):
    X = load_digits().data
    plot.clusters(X, [0] * len(X), ax=ax)
    assert_allclose(ax.collections[0].get_offsets(), PCA(2).fit_transform(X), atol=0.05)


def test_missing_cell_is_drawn_at_its_center_and_skipped_in_the_profile(ax):
    X = np.array([[0, 0], [0, 2], [1, np.nan], [9, 7], [np.nan, 7]])
    model = KMeans(2, init=[[0, 1], [9, 7]], missing="keep").fit(X)
    points = plot.clusters(X, model, cells=False, ax=ax).collections[0].get_offsets()
    assert_allclose(points[[2, 4]], [[1, 1], [9, 7]])
    expected = (np.array([[1 / 3, 1], [9, 7]]) - np.nanmean(X, axis=0)) / np.nanstd(X, axis=0)
    assert_allclose(plot.profile(X, model, ax=ax).images[0].get_array(), expected.T)
    assert plot.silhouette(X, model, ax=ax).lines[0].get_xdata()[0] > 0.8


def test_segmenter_of_a_mixed_frame_is_plotted(ax):
    frame = pd.DataFrame(
        {"amount": [1.0, 2, 3, 20], "plan": ["b", "b", "b", "a"], "active": [True] * 3 + [False]}
    )
    model = Segmenter(KMeans(2, random_state=0)).fit(frame)
    frame = frame.iloc[:, ::-1].assign(note="x")
    tick_labels = plot.profile(frame, model, ax=ax).get_yticklabels()
    assert [label.get_text() for label in tick_labels] == [
        "amount",
        "plan = a",
        "plan = b",
        "active",
    ]
    # An indicator that is 1 in a quarter of the rows has a deviation of √3 / 4.
    assert_allclose(ax.images[0].get_array()[1], [-1 / np.sqrt(3), np.sqrt(3)])
    assert len(plot.clusters(frame, model, ax=ax).collections[0].get_offsets()) == 4
    mean = plot.silhouette(frame, model, ax=ax).lines[0].get_xdata()[0]
    assert_allclose(mean, silhouette_score(model.scaled(frame), model.labels_))


def test_rows_of_a_table_without_a_cluster_are_left_out(ax):
    columns = [ColumnFormat("amount"), ColumnFormat("plan", "category", ["a", "b"])]
    table = CodedTable(np.array([[0, 0], [99, np.nan], [4, 1]]), columns)
    plot.profile(table, [0, -1, 1], ax=ax)
    assert ax.images[0].get_array().tolist() == [[-1, 1], [1, -1], [-1, 1]]
    assert len(plot.clusters(table, [0, -1, 1], ax=ax).collections[0].get_offsets()) == 2


def test_u_matrix_has_a_cell_for_each_unit_and_a_dot_for_each_unit_with_rows(ax):
    X, centers = [[0], [0], [0], [0], [2]], [[0], [10], [2]]
    model = pykmeans.SelfOrganizingMap((1, 3), radius=0, init=centers).fit(X)
    assert plot.u_matrix(model, ax=ax).images[0].get_array().tolist() == [[10, 9, 8]]
    [dots] = ax.collections
    assert dots.get_offsets().tolist() == [[0, 0], [2, 0]]
    assert_allclose(dots.get_widths(), [0.6, 0.3])
    with pytest.raises(ValueError, match="SelfOrganizingMap, not KMeans"):
        plot.u_matrix(KMeans(1).fit(X), ax=ax)
