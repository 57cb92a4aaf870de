"""The pictures hold what the models and methods say."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

import gpuknn
from gpuknn import plot

X = np.array([[0.0, 0], [1, 1], [3, 0], [4, 8], [7, 9], [9, 9]])
y = np.array([5, 5, 5, 2, 2, 2])


@pytest.fixture
def ax():
    return Figure().subplots()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def dots(ax):
    return [each.get_offsets().tolist() for each in ax.collections]


def test_regions_show_the_predictions_and_the_rows_kept(lib, ax):
    model = gpuknn.KNeighborsClassifier(1).fit(lib(X), lib(y))
    plot.decision_regions(model, lib(X), lib(y), kept=lib([1, 3]), resolution=20, ax=ax)
    [image] = ax.images
    left, right, bottom, top = image.get_extent()
    assert image.origin == "lower"
    for (across, up), label in zip(X, y, strict=True):
        pixel = int(20 * (up - bottom) / (top - bottom)), int(20 * (across - left) / (right - left))
        assert tuple(image.get_array()[pixel]) == to_rgba("C1" if label == 5 else "C0")
    assert dots(ax) == [X[[0, 2, 4, 5]].tolist(), X[[1, 3]].tolist()]
    assert legend(ax) == ["2", "5", "2 kept", "4 dropped"]


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_name_the_axes_and_prototypes_are_drawn(library, ax):
    frame, labels = library.DataFrame({"width": X[:, 0], "height": X[:, 1]}), y.astype(str)
    model = gpuknn.MinimumDistanceClassifier().fit(frame, labels)
    plot.decision_regions(model, frame, labels, resolution=10, ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("width", "height")
    assert dots(ax)[-1] == model.prototypes_.tolist()


@pytest.mark.parametrize(("labels", "stand_in"), [(y, -1), (y.astype(str), "unknown")])
def test_the_region_of_outliers_is_blank(labels, stand_in, ax):
    model = gpuknn.KNeighborsClassifierCV(outlier_label=stand_in, outlier_rate=0.2).fit(X, labels)
    plot.decision_regions(model, [[0, 0], [90, 90]], labels[[0, 5]], resolution=20, ax=ax)
    pixels = ax.images[0].get_array()
    assert (tuple(pixels[1, 1]), tuple(pixels[-1, -1])) == (to_rgba("C1"), to_rgba("white"))


def test_a_table_model_gets_its_column_names(ax):
    frame = pd.DataFrame(X, columns=["width", "height"])
    model = gpuknn.TableClassifier(n_neighbors=1).fit(frame, y)
    pixels = plot.decision_regions(model, frame, y, resolution=4, ax=ax).images[0].get_array()
    assert (tuple(pixels[0, 0]), tuple(pixels[-1, -1])) == (to_rgba("C1"), to_rgba("C0"))


def test_many_classes_get_distinct_colours_and_no_legend(rng):
    rows, labels = rng.normal(size=(30, 2)), np.arange(30)
    model = gpuknn.KNeighborsClassifier(1).fit(rows, labels)
    ax = plot.decision_regions(model, rows, labels, resolution=10)
    ax.figure.canvas.draw()
    pyplot.close(ax.figure)
    assert len(np.unique(ax.collections[-1].get_facecolors(), axis=0)) == 30
    assert ax.get_legend() is None


def test_chains_are_drawn_step_by_step(ax):
    arrows = plot.chains(X, y, rows=[5], ax=ax).collections[-1]
    steps = np.column_stack([arrows.X, arrows.Y, arrows.X + arrows.U, arrows.Y + arrows.V])
    assert sorted(steps.tolist()) == sorted([*X[a], *X[b]] for a, b in [(5, 2), (2, 3), (3, 1)])


def test_one_class_has_no_arrows(ax):
    assert dots(plot.chains(X, y * 0, ax=ax)) == [[], X.tolist()]


def test_accuracy_by_k_takes_models_dicts_and_lists(ax):
    model = gpuknn.KNeighborsClassifierCV(5).fit(X, y)
    plot.accuracy_by_k({"model": model, "dict": {9: 0.5, 3: 0.7}, "list": [0.1, 0.3, 0.3]}, ax=ax)
    assert [line.get_xydata().tolist() for line in ax.lines] == [
        [[k, score] for k, score in enumerate(model.cv_scores_, start=1)],
        [[3, 0.7], [9, 0.5]],
        [[1, 0.1], [2, 0.3], [3, 0.3]],
    ]
    assert dots(ax) == [[[model.n_neighbors_, 1]], [[3, 0.7]], [[2, 0.3]]]
    assert legend(ax) == ["model", "dict", "list"]


def test_accuracy_by_size_shows_every_candidate(ax):
    model = gpuknn.shrink(X, y, keep=3, real_rows=True, random_state=0)
    *lines, full = plot.accuracy_by_size(model, ax=ax).lines
    drawn = {(*point, line.get_label()) for line in lines for point in line.get_xydata().tolist()}
    curve = model.curve_
    assert sorted(drawn) == [*zip(curve.sizes, curve.accuracies, curve.methods, strict=True)][:-1]
    assert full.get_ydata()[0] == model.full_accuracy_
    assert dots(ax) == [[[model.n_samples_fit_, model.accuracy_]]]


def test_bad_input_is_explained(ax):
    model = gpuknn.KNeighborsClassifier(1).fit(X, y)
    with pytest.raises(ValueError, match="2 columns"):
        plot.chains(np.eye(6), y, ax=ax)
    with pytest.raises(ValueError, match="kept must be row numbers from 0 to 5"):
        plot.decision_regions(model, X, y, kept=[6], ax=ax)
    with pytest.raises(TypeError, match="KNeighborsClassifierCV"):
        plot.accuracy_by_k(model, ax=ax)
    with pytest.raises(TypeError, match="shrink"):
        plot.accuracy_by_size(model, ax=ax)


def test_before_and_after_shows_the_classes_pulled_apart(ax, rng):
    labels = np.arange(200) % 2
    rows = np.column_stack(
        [labels + rng.normal(0, 0.1, 200), np.tile(rng.normal(size=(200, 6)), 3)]
    )
    model = gpuknn.LearnedDistance(4, hidden_units=8, random_state=0).fit(rows, labels)
    panels = plot.before_and_after(model, rows, labels, axes=ax.figure.subplots(1, 2))
    before, after = (gpuknn.KNeighborsClassifier().fit(dots(each)[0], labels) for each in panels)
    assert before.score(None, labels) < 0.7 < 0.99 < after.score(None, labels)
    assert legend(panels[1]) == ["0", "1"]
    with pytest.raises(TypeError, match="LearnedDistance"):
        plot.before_and_after(before, rows, labels)
