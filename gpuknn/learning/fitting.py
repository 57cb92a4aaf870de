"""From labelled rows to a mapping: the learned one, or the plain one if that is no worse."""

from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import randomized_svd

from ..backend import Array, progress, single_threaded_blas, to_numpy
from .features import FeatureMap, learn_features
from .inputs import Inputs
from .mapping import Mapping
from .network import Network
from .sampling import LabeledRows, rows_within_budget
from .training import Trainer
from .validation import Validation

_VALIDATION_SHARE = 1 / 6
_FEWEST_VALIDATION_ROWS, _MOST_VALIDATION_ROWS = 8, 1000
_SAMPLE_ROWS = 8192
_SMALL_SAMPLE_ROWS = 1024
#: With fewer columns, the matrix products are too small to gain from BLAS's threads.
_THREADED_COLUMNS = 256
#: A network trained on few rows owes much to chance, so several are averaged. Together they
#: train on at most so many rows.
_ENSEMBLE_ROWS, _MOST_NETWORKS = 3000, 3
_UNITS_PER_ROOT_ROW, _UNITS_RANGE = 2.2, (128, 512)
#: The first layer's weights set the cost of a step.
_MOST_WEIGHTS = 2**18
_PLAIN_TEMPERATURES = (1 / 32, 1 / 8, 1 / 3, 1, 3)


class Settings(NamedTuple):
    n_components: int
    n_units: int | None  # None follows the numbers of rows and features
    max_steps: int | None = None
    #: Whether even the plain distance must have just `n_components` coordinates.
    has_fixed_width: bool = False
    #: By how many standard errors the learned distance must beat guessing.
    margin: float = 0.0


def learn_mapping(
    data: LabeledRows,
    n_categories: Array,
    settings: Settings,
    rng: np.random.Generator,
    threads: int = 1,
) -> Mapping:
    """`n_categories` has a count for each column, which is -1 for one of numbers."""

    def sample(wanted: int, width: int) -> Array:
        return data.sample(rows_within_budget(wanted, 48 * width), rng)

    n_components = settings.n_components
    n_held = min(int(len(data) * _VALIDATION_SHARE), _MOST_VALIDATION_ROWS)
    train, held = data.split(n_held, rng)
    is_threaded = threads > 1 and len(n_categories) >= _THREADED_COLUMNS
    with (
        data.place.active(),
        nullcontext() if is_threaded else single_threaded_blas(),
        progress("Learning the distance", None, "steps") as advance,
    ):
        features = learn_features(data, sample(_SAMPLE_ROWS, len(n_categories)), n_categories, rng)
        n_networks, n_units = _ensemble_shape(len(data), features.width, settings.n_units)
        width = features.width + n_networks * (n_units + n_components)
        few = to_numpy(data.take(sample(_SMALL_SAMPLE_ROWS, width)))
        plain = _plain_mapping(features, few, settings)
        can_learn = len(held) >= _FEWEST_VALIDATION_ROWS and np.ptp(data.codes[data.ids]) > 0
        if settings.max_steps == 0 or not can_learn:
            return plain
        inputs = Inputs.of(features, data, sample(_SAMPLE_ROWS, features.width))
        trainer = Trainer(inputs, data, n_units, rng, advance)
        networks: list[Network] = []
        while len(networks) < n_networks:
            # Each stops on other rows, unless groups leave too few of them.
            if networks and len((split := data.split(n_held, rng))[1]) >= _FEWEST_VALIDATION_ROWS:
                train, held = split
            validation = Validation.of(train, held, max(plain.width, n_components), rng)
            best, losses = trainer.descend(n_components, train, validation, settings.max_steps)
            # The first decides for all, so that noise labels get just one chance to pass.
            if not networks and not _is_worth_keeping(losses, plain, validation, settings.margin):
                return replace(plain, n_steps=trainer.n_steps)
            networks.append(inputs.absorbed_by(trainer.cool_down(best, data).average))
    few_features, network = features(few, np.float64), Network.side_by_side(networks)
    network = network.projected(principal_axes(network(few_features), n_components))
    shares = _shares_of_distance(network, few_features, rng)
    return Mapping(plain.features, network, None, _by_column(features, shares), trainer.n_steps)


def _ensemble_shape(n_rows: int, n_features: int, n_units: int | None) -> tuple[int, int]:
    """The number of networks, and the hidden units of each."""
    if n_units is None:
        wanted = min(_UNITS_PER_ROOT_ROW * n_rows**0.5, _MOST_WEIGHTS / max(n_features, 1))
        n_units = 16 * round(float(np.clip(wanted, *_UNITS_RANGE)) / 16)
    return int(np.clip(_ENSEMBLE_ROWS // n_rows, 1, _MOST_NETWORKS)), n_units


def _is_worth_keeping(losses: Array, plain: Mapping, validation: Validation, margin: float) -> bool:
    """Whether the learned distance beats both guessing and the plain distance."""
    data, gains = validation.data, validation.losses_of_guessing() - losses
    if gains.mean() <= margin * gains.std() / len(gains) ** 0.5:
        return False
    others = validation.losses(lambda ids: plain(data.take(ids), data.place), _PLAIN_TEMPERATURES)
    return losses.mean() < others.mean()


def _plain_mapping(features: FeatureMap, rows: Array, settings: Settings) -> Mapping:
    points, projection = features.plain(rows, np.float64), None
    if settings.has_fixed_width:
        projection = principal_axes(points, settings.n_components)
    importances = _by_column(features, points.var(axis=0))
    return Mapping(features.without_folds(), None, projection, importances, 0)


def principal_axes(points: Array, count: int) -> Array:
    """(width, count). Points that are narrow enough stay as they are, and gain zeros."""
    if points.shape[1] <= count:
        return np.eye(points.shape[1], count)
    centered = points - points.mean(axis=0)
    n_axes = min(count, len(points))
    # It takes turns between NumPy's BLAS and SciPy's, whose threads would wait on each other.
    with single_threaded_blas():
        axes = randomized_svd(centered, n_axes, power_iteration_normalizer="QR", random_state=0)[2]
    return np.pad(axes.T, ((0, 0), (0, count - len(axes))))


def _shares_of_distance(network: Network, features: Array, rng: np.random.Generator) -> Array:
    """Each feature's part in the squared distances between random pairs of rows, to first order."""
    others, mapped = rng.permutation(len(features)), network(features)
    slopes = network.input_gradient(features, mapped - mapped[others])
    return np.sum(slopes * (features - features[others]), axis=0)


def _by_column(features: FeatureMap, shares: Array) -> Array:
    """The features' `shares`, or those of the first features, as each column's share of 1."""
    n_columns = len(features.is_category)
    totals = np.bincount(features.sources[: len(shares)], shares, n_columns).clip(0)
    return totals / totals.sum() if totals.any() else np.full(n_columns, 1 / n_columns)
