"""Pictures of models and methods. Each function draws on `ax`, or a new figure, and returns it."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np

from .backend import Array, to_numpy
from .estimators import (
    ALL_ROWS,
    check_count,
    check_labels,
    documented,
    nearest_neighbor_chains,
    plain_and_learned_points,
)
from .inputs import as_matrix, check_has_rows
from .learning import principal_axes

try:
    from matplotlib import colormaps, pyplot, ticker
    from matplotlib.axes import Axes
    from matplotlib.colors import to_rgba_array
    from matplotlib.lines import Line2D
except ImportError as error:
    raise ImportError("gpuknn.plot needs matplotlib: pip install 'gpuknn[plot]'.") from error

__all__ = ["accuracy_by_k", "accuracy_by_size", "before_and_after", "chains", "decision_regions"]

_MARKERS = "os^DvP<X>p"
_MOST_IN_LEGEND = 12
_DEFAULT_CHAINS = 12


def _axes(ax: Axes | None) -> Axes:
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def _plane(X: Any, y: Any) -> tuple[Array, Array]:
    """The rows and labels on the host."""
    points = to_numpy(as_matrix(X, "X")).astype(np.float64)
    if points.shape[1] != 2 or not len(points):
        raise ValueError(
            f"X must have rows of 2 columns to be drawn; got shape {points.shape}. Pick two "
            "columns, or project onto two with PCA."
        )
    return points, to_numpy(check_labels(y, len(points)))


def _row_numbers(rows: Any, n_rows: int, name: str) -> Array:
    numbers = to_numpy(rows)
    if numbers.dtype == bool and numbers.shape == (n_rows,):
        return np.flatnonzero(numbers)
    is_whole = numbers.ndim == 1 and (numbers.dtype.kind in "iu" or not numbers.size)
    if not is_whole or np.any((numbers < 0) | (numbers >= n_rows)):
        raise ValueError(f"{name} must be row numbers from 0 to {n_rows - 1}, or a mask of rows.")
    return numbers.astype(np.int64)


def _palette(n_classes: int) -> Array:
    """(classes, 4) colours."""
    if n_classes <= 10:
        return to_rgba_array([f"C{number}" for number in range(n_classes)])
    return colormaps["turbo"](np.linspace(0.05, 0.95, n_classes))


def _dots(ax: Axes, points: Array, colors: Array, *, is_faint: bool = False) -> None:
    size = float(np.clip(400 / np.sqrt(max(1, len(points))), 2, 30))
    style: dict[str, Any] = {"s": size, "linewidths": size / 50, "edgecolors": "black"}
    if is_faint:
        style = {"s": size / 2, "linewidths": 0, "alpha": 0.35}
    ax.scatter(points[:, 0], points[:, 1], c=colors, rasterized=len(points) > 10_000, **style)


def _key(label: object, color: Any, marker: str = "o", **style: Any) -> Line2D:
    return Line2D([], [], label=str(label), color=color, marker=marker, linestyle="", **style)


def _finish_plane(ax: Axes, X: Any, classes: Array, keys: list[Line2D]) -> Axes:
    if len(classes) <= _MOST_IN_LEGEND:
        keys = [*map(_key, classes, _palette(len(classes))), *keys]
    if keys:
        ax.legend(handles=keys, fontsize="small", loc="upper right")
    if hasattr(X, "columns"):
        ax.set(xlabel=str(X.columns[0]), ylabel=str(X.columns[1]))
    return ax


@documented
def decision_regions(
    model: Any, X: Any, y: Any, *, kept: Any = None, resolution: int = 400, ax: Axes | None = None
) -> Axes:
    """Colour the plane by what a classifier predicts, and draw the rows over it.

    Where it predicts an `outlier_label` that is no class, the plane is left blank.

    Parameters
    ----------
    model : classifier
        A fitted one. If it has `prototypes_` and `kept` is None, they are drawn over faint rows.
    $plane
    kept : array of row numbers, or mask of rows, default=None
        The rows to draw boldly, such as a reducer's `sample_indices_`. The others are faint.
    resolution : int, default=400
        The number of predictions along each side.
    $ax

    Returns
    -------
    $drawn_axes

    See Also
    --------
    chains : Draws the paths from rows to the class boundary.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from gpuknn import KNeighborsClassifier, plot
    >>> X, y = make_moons(100, noise=0.2, random_state=0)
    >>> ax = plot.decision_regions(KNeighborsClassifier().fit(X, y), X, y, resolution=50)
    >>> ax.figure.savefig("regions.png")
    """
    points, labels = _plane(X, y)
    rows = np.arange(len(points)) if kept is None else _row_numbers(kept, len(points), "kept")
    has_own = kept is None and hasattr(model, "prototypes_")
    own = to_numpy(model.prototypes_) if has_own else points[:0]
    low, high = _bounds(np.concatenate([points, own]))
    predicted = _predict_grid(model, X, low, high, check_count(resolution, "resolution", 2))
    classes = np.union1d(labels, to_numpy(model.classes_))

    def colors(names: Array) -> Array:
        """An `outlier_label` that is no class is white."""
        codes = np.searchsorted(classes, names := to_numpy(names)).clip(max=len(classes) - 1)
        return np.where((classes[codes] == names)[..., None], _palette(len(classes))[codes], 1.0)

    ax, extent, keys = _axes(ax), (low[0], high[0], low[1], high[1]), []
    ax.imshow(colors(predicted), origin="lower", extent=extent, aspect="auto", alpha=0.22)
    is_bold = (np.bincount(rows, minlength=len(points)) > 0) & (not has_own)
    _dots(ax, points[~is_bold], colors(labels[~is_bold]), is_faint=True)
    _dots(ax, points[is_bold], colors(labels[is_bold]))
    if has_own:
        own_colors = colors(model.prototype_labels_)
        ax.scatter(own[:, 0], own[:, 1], c=own_colors, marker="D", edgecolors="black")
        keys.append(_key(f"{len(own):,} prototypes", "grey", "D", markeredgecolor="black"))
    elif kept is not None:
        keys.append(_key(f"{is_bold.sum():,} kept", "grey", markeredgecolor="black"))
        keys.append(_key(f"{(~is_bold).sum():,} dropped", "grey", ".", alpha=0.5))
    return _finish_plane(ax, X, classes, keys)


def _bounds(points: Array) -> tuple[Array, Array]:
    low, high = points.min(axis=0), points.max(axis=0)
    margin = np.where(high > low, 0.04 * (high - low), 1)
    return low - margin, high + margin


def _predict_grid(model: Any, X: Any, low: Array, high: Array, size: int) -> Array:
    """The prediction at the centre of each pixel, bottom row first: (size, size)."""
    centers = low + (np.arange(size)[:, None] + 0.5) / size * (high - low)
    columns = [axis.ravel() for axis in np.meshgrid(*centers.T)]
    # A model that was fitted to a frame expects its column names.
    wants_names = hasattr(model, "feature_names_in_") or getattr(model, "schema_", None)
    if hasattr(X, "columns") and wants_names:
        grid = type(X)(dict(zip(X.columns, columns, strict=True)))
    else:
        grid = np.column_stack(columns)
    return to_numpy(model.predict(grid)).reshape(size, size)


@documented
def chains(X: Any, y: Any, *, rows: Any = None, ax: Axes | None = None, **options: Any) -> Axes:
    """Draw nearest-neighbour chains as arrows, which zigzag to the class boundary.

    Parameters
    ----------
    $plane
    rows : array of row numbers, or mask of rows, default=None
        The rows whose chains to draw. None takes a dozen, evenly spaced.
    $ax
    **options : dict
        Arguments for `gpuknn.nearest_neighbor_chains`, such as `against` or `metric`.

    Returns
    -------
    $drawn_axes

    See Also
    --------
    gpuknn.nearest_neighbor_chains : Finds the chains.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from gpuknn import plot
    >>> X, y = make_moons(100, noise=0.1, random_state=0)
    >>> ax = plot.chains(X, y, rows=[0, 1, 2])
    """
    points, labels = _plane(X, y)
    if rows is None:
        rows = np.unique(np.linspace(0, len(points) - 1, _DEFAULT_CHAINS).astype(int))
    starts = _row_numbers(rows, len(points), "rows")
    paths = nearest_neighbor_chains(points, labels, **options).indices[starts]
    steps = np.stack([paths[:, :-1], paths[:, 1:]], axis=-1).reshape(-1, 2)
    tails, heads = np.unique(steps[steps[:, 1] >= 0], axis=0).T
    classes, codes = np.unique(labels, return_inverse=True)
    ax, colors = _axes(ax), _palette(len(classes))[codes]
    is_visited = np.bincount(paths[paths >= 0], minlength=len(points)) > 0
    _dots(ax, points[~is_visited], colors[~is_visited], is_faint=True)
    _dots(ax, points[is_visited], colors[is_visited])
    if len(tails):
        arrows = *points[tails].T, *(points[heads] - points[tails]).T
        ax.quiver(*arrows, angles="xy", scale_units="xy", scale=1, width=0.003, headwidth=5)
    # Step lengths are what a chain is about, so both axes have one scale.
    ax.set_aspect("equal", adjustable="datalim")
    return _finish_plane(ax, X, classes, [])


def _scores_by_k(scores: Any) -> dict[int, float]:
    if isinstance(scores, Mapping):
        return dict(sorted(scores.items()))
    values = to_numpy(getattr(scores, "cv_scores_", scores))
    if values.ndim != 1 or values.dtype.kind not in "iuf":
        raise TypeError(
            "Accuracies must be a fitted KNeighborsClassifierCV, a dict from k to accuracy, or a "
            f"list for k = 1, 2, ...; got {scores!r}."
        )
    return dict(enumerate(values.tolist(), start=1))


def _finish_curves(ax: Axes, x_label: str, y_label: str) -> Axes:
    ax.set(xlabel=x_label, ylabel=y_label)
    if "loss" not in y_label:
        ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    ax.grid(alpha=0.3)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small")
    return ax


def _score_name(model: Any) -> str:
    return getattr(model, "scoring", "accuracy").replace("_", " ")


@documented
def accuracy_by_k(scores: Any, *, ax: Axes | None = None) -> Axes:
    """Draw accuracy against k, with a ring around the smallest best k.

    Parameters
    ----------
    scores : KNeighborsClassifierCV, dict or list
        A fitted model, a dict from k to accuracy, or a list of accuracies for k = 1, 2 and so on.
        Accuracies are shares of 1. For several curves, give a dict from names to any of these.
    $ax

    Returns
    -------
    $drawn_axes

    See Also
    --------
    gpuknn.KNeighborsClassifierCV : Scores every k from one search.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuknn import KNeighborsClassifierCV, plot
    >>> ax = plot.accuracy_by_k(KNeighborsClassifierCV().fit(*load_iris(return_X_y=True)))
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('k', 'accuracy')
    """
    is_named = isinstance(scores, Mapping) and all(isinstance(name, str) for name in scores)
    named = scores if is_named else {None: scores}
    curves = {name: _scores_by_k(each) for name, each in named.items()}
    ax = _axes(ax)
    for (name, curve), marker in zip(curves.items(), cycle(_MARKERS)):
        [line] = ax.plot(list(curve), list(curve.values()), marker=marker, markersize=4, label=name)
        best = max(curve, key=curve.__getitem__)
        ax.scatter(best, curve[best], s=140, facecolors="none", edgecolors=line.get_color())
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    names = {_score_name(each) for each in named.values()}
    return _finish_curves(ax, "k", " or ".join(sorted(names)))


@documented
def accuracy_by_size(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the held-out accuracy of every candidate that `gpuknn.shrink` tried, against its size.

    Parameters
    ----------
    model : ShrunkClassifier
        A fitted one. A ring marks its choice, and a dashed line the accuracy of all the rows.
    $ax

    Returns
    -------
    $drawn_axes

    See Also
    --------
    gpuknn.shrink : Fits the model.

    Examples
    --------
    >>> from gpuknn import plot, shrink
    >>> X, y = [[x] for x in [*range(5), *range(20, 25)]], ["a"] * 5 + ["b"] * 5
    >>> plot.accuracy_by_size(shrink(X, y, keep=2, random_state=0)).get_xlabel()
    'rows kept'
    """
    if not hasattr(model, "curve_"):
        raise TypeError(f"model must be the result of gpuknn.shrink; got {model!r}.")
    ax, curve = _axes(ax), model.curve_
    sizes, accuracies, methods = map(np.array, (curve.sizes, curve.accuracies, curve.methods))
    best_first = dict.fromkeys(methods[np.argsort(-accuracies, kind="stable")].tolist())
    for method, marker in zip((each for each in best_first if each != ALL_ROWS), cycle(_MARKERS)):
        tried = methods == method
        ax.plot(sizes[tried], accuracies[tried], marker=marker, markersize=5, label=method)
    ax.axhline(model.full_accuracy_, color="grey", linestyle="--", label=f"all {sizes[-1]:,} rows")
    ring: dict[str, Any] = {"s": 200, "facecolors": "none", "edgecolors": "black"}
    ax.scatter(model.n_samples_fit_, model.accuracy_, label="chosen", **ring)
    ax.set_xscale("log")
    ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.0f}"))
    ax.xaxis.set_minor_formatter(ticker.NullFormatter())
    return _finish_curves(ax, "rows kept", f"{_score_name(model)} on held-out rows")


@documented
def before_and_after(model: Any, X: Any, y: Any, *, axes: Any = None) -> tuple[Axes, Axes]:
    """Draw rows under the plain distance and the learned one, each on two principal components.

    Parameters
    ----------
    model : LearnedDistance or LearnedKNNClassifier
        A fitted one.
    X : array or data frame of shape (rows, columns)
        The rows to draw. Those that the model was not trained on give the fairer picture.
    $labels
    axes : pair of matplotlib Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    before, after : matplotlib Axes
        The axes of the plain distance, and of the learned one.

    See Also
    --------
    gpuknn.LearnedDistance : Learns the distance.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuknn import LearnedDistance, plot
    >>> X, y = load_iris(return_X_y=True)
    >>> model = LearnedDistance(2, max_steps=20, random_state=0).fit(X[::2], y[::2])
    >>> before, after = plot.before_and_after(model, X[1::2], y[1::2])
    >>> before.get_title()
    'plain distance'
    """
    spaces = plain_and_learned_points(model, X)
    check_has_rows(spaces[0], "X")
    classes, codes = np.unique(to_numpy(check_labels(y, len(spaces[0]))), return_inverse=True)
    if axes is None:
        axes = pyplot.subplots(1, 2, figsize=(9, 4.5), layout="constrained")[1]
    before, after = axes
    titles = "plain distance", "learned distance" if model.is_learned_ else "plain distance, kept"
    for ax, points, title in zip(axes, spaces, titles, strict=True):
        _dots(ax, points @ principal_axes(points, 2), _palette(len(classes))[codes])
        ax.set(title=title, xticks=[], yticks=[])
        ax.set_aspect("equal", adjustable="datalim")
    return before, _finish_plane(after, None, classes, [])
