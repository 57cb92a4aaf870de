"""`shrink`, and the classifier that it returns."""

import math
import re
from dataclasses import KW_ONLY, dataclass
from fractions import Fraction
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from ....backend import Array, progress, to_numpy
from ....reduction import Classes, Prototypes
from ....voting import VoteRule, Weighting, check_scoring
from ...common.declaring import SearchParameters, estimator
from ...common.docstrings import documented
from ...common.indexed import IndexedState
from ...common.labels import Labels, row_weights
from ...common.parameters import make_rng
from ...common.state import FittedAttribute
from ..choosing import classes_of
from ..prototypes import PrototypeVoter
from .candidates import Source, methods_for
from .choice import best_within_budget, smallest_within_loss
from .trials import Validation


@dataclass(frozen=True)
class SizeCurve:
    """Every candidate that `shrink` tried, by ascending size: a shrunk model's `curve_`.

    Attributes
    ----------
    sizes : tuple of int
        The number of prototypes in each candidate.
    accuracies : tuple of float
        Its score on held-out rows.
    methods : tuple of str
        How it was made, in the words of the model's `method_`.

    See Also
    --------
    gpuknn.plot.accuracy_by_size : Draws it.

    Examples
    --------
    >>> from gpuknn import shrink
    >>> X, y = [[x] for x in [*range(5), *range(20, 25)]], ["a"] * 5 + ["b"] * 5
    >>> curve = shrink(X, y, keep=2, random_state=0).curve_
    >>> curve.sizes[0], curve.accuracies[0], curve.methods[-1]
    (2, 1.0, 'all rows')
    """

    sizes: tuple[int, ...]
    accuracies: tuple[float, ...]
    methods: tuple[str, ...]


def _budget(keep: object, n_rows: int, n_classes: int) -> int:
    """The most rows that a user's `keep` allows."""
    share = None
    if isinstance(keep, str) and (match := re.fullmatch(r"\s*(\d*\.?\d+)\s*%\s*", keep)):
        share = Fraction(match[1]) / 100
    elif isinstance(keep, Real) and not isinstance(keep, Integral) and math.isfinite(keep):
        share = Fraction(str(keep))  # As written: 0.29 * 100 is under 29 in floating point.
    if share is not None and 0 < share <= 1:
        budget = math.floor(share * n_rows)
    elif isinstance(keep, Integral) and not isinstance(keep, bool) and int(keep) > 0:
        budget = min(int(keep), n_rows)
    else:
        raise ValueError(
            "keep must be a share in (0, 1], a percentage such as '2%', or a whole number of "
            f"rows; got {keep!r}."
        )
    if budget < n_classes:
        raise ValueError(
            f"keep={keep!r} allows {budget} of the {n_rows} sample(s), but every one of the "
            f"{n_classes} classes needs a row. Keep at least {n_classes} rows."
        )
    return budget


@estimator
class ShrunkClassifier(SearchParameters, PrototypeVoter):
    """A nearest-neighbour classifier that keeps few prototypes, within a budget that you set.

    `fit` tries several ways to make prototypes, and several votes, on held-out rows. Every class
    keeps a prototype. `shrink` makes and fits one in a single call.

    Parameters
    ----------
    $shrinking_parameters
    $scored_class_weight
    $random_state
    $search_parameters

    Attributes
    ----------
    method_ : str
        How the prototypes were made: "moved centers", "centers", "medoids", "edited and condensed",
        "condensed", "templates", "DROP3", "random sample" or "all rows".
    n_neighbors_ : int
        The k of the vote that was chosen.
    weights_ : str
        Its weighting, as for `KNeighborsClassifier`.
    temperature_ : float or None
        Its temperature, likewise.
    accuracy_ : float
        The score of that method on training rows that were held out. It is the best of many tries,
        and so flatters a little.
    full_accuracy_ : float
        The same for kNN on all the rows.
    curve_ : SizeCurve
        The `sizes`, `accuracies` and `methods` of all the candidates.
    $prototype_attributes
    $classifier_attributes

    See Also
    --------
    shrink : The same, as a function.
    gpuknn.plot.accuracy_by_size : Draws the candidates.

    Notes
    -----
    `kneighbors`, and `X=None`, refer to the prototypes rather than the rows given to `fit`.

    Examples
    --------
    >>> from gpuknn import ShrunkClassifier
    >>> X, y = [[x] for x in [*range(5), *range(20, 25)]], ["a"] * 5 + ["b"] * 5
    >>> model = ShrunkClassifier(keep=2, random_state=0).fit(X, y)
    >>> model.n_samples_fit_, model.predict([[3], [19]]).tolist()
    (2, ['a', 'b'])
    """

    _caps_k = True
    _fixed_at_fit = (
        *PrototypeVoter._fixed_at_fit,
        "keep",
        "max_loss",
        "scoring",
        "class_weight",
        "real_rows",
        "random_state",
    )

    method_ = FittedAttribute()
    n_neighbors_ = FittedAttribute()
    weights_ = FittedAttribute()
    temperature_ = FittedAttribute()
    accuracy_ = FittedAttribute()
    full_accuracy_ = FittedAttribute()
    curve_ = FittedAttribute()

    _: KW_ONLY
    keep: float | str | None = None
    max_loss: float | None = None
    scoring: str = "accuracy"
    class_weight: Any = None
    real_rows: bool = False
    random_state: Any = None

    def _vote_rule(self, state: IndexedState) -> VoteRule:
        weighting = Weighting(state.learned["weights_"], state.learned["temperature_"])
        return VoteRule(state.index.metric, weighting)

    def _default_k(self, state: IndexedState) -> int:
        return state.learned["n_neighbors_"]

    def _check_goal(self) -> None:
        check_scoring(self.scoring)
        if (self.keep is None) == (self.max_loss is None):
            raise ValueError(
                "Pass either keep (such as 0.02, '2%' or 500 rows) or max_loss (0.01 is one point "
                "of accuracy), and not both."
            )
        loss = self.max_loss
        if loss is not None and not (isinstance(loss, Real) and 0 <= float(loss) < 1):
            raise ValueError(f"max_loss must be in [0, 1), where 0.01 is one point; got {loss!r}.")

    def _class_weights(self, labels: Labels, classes: Classes) -> Array | None:
        """The user's, for the classes as `classes` numbers them."""
        if self.class_weight is None:
            return None
        weights = np.empty(classes.n_classes)
        weights[to_numpy(classes.codes)] = row_weights(labels, self.class_weight, None)
        if not weights.all():
            raise ValueError("Every class stays in a shrunk model, so no class_weight can be zero.")
        return weights

    def fit(self, X: Any, y: Any) -> Self:
        """Try candidates on part of the rows, then make the chosen one afresh from them all.

        Parameters
        ----------
        $dense_rows
        $labels

        Returns
        -------
        $self
        """
        self._check_goal()
        seed = int(make_rng(self.random_state).integers(2**63))
        index, labels = self._index_and_labels(X, y, copy=False)
        classes, n_rows = classes_of(labels), index.n_rows
        budget = n_rows if self.keep is None else _budget(self.keep, n_rows, classes.n_classes)
        methods = methods_for(n_rows, index.metric.has_means and not self.real_rows)
        with index.place.active(), progress("Shrinking", None, "candidates") as advance:
            validation = Validation(
                index, classes, seed, advance, self.scoring, self._class_weights(labels, classes)
            )
            chosen = full = validation.try_all_rows()
            if self.max_loss is not None:
                chosen = smallest_within_loss(validation, methods, full, self.max_loss)
            elif validation.folds:
                chosen = best_within_budget(validation, methods, full, budget)
            source = Source(index, classes, index.place.arange(n_rows), seed)
            if chosen is full:
                found = Prototypes.of_rows(index, classes, source.rows)
            else:
                found = source.candidate(chosen.method, chosen.budget)
        points = sorted({(trial.size, trial.accuracy, trial.method) for trial in validation.trials})
        self._adopt_prototypes(
            X, index, labels, found, chosen.class_factors,
            method_=chosen.method,
            n_neighbors_=min(chosen.n_neighbors, found.values.shape[0]),
            weights_=chosen.weights,
            temperature_=chosen.temperature,
            accuracy_=chosen.accuracy,
            full_accuracy_=full.accuracy,
            curve_=SizeCurve(*zip(*points, strict=True)),
        )  # fmt: skip
        return self


@documented
def shrink(
    X: Any,
    y: Any,
    *,
    keep: float | str | None = None,
    max_loss: float | None = None,
    scoring: str = "accuracy",
    class_weight: Any = None,
    real_rows: bool = False,
    random_state: Any = None,
    metric: Any = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
    device: str | None = None,
) -> ShrunkClassifier:
    """Fit a small nearest-neighbour classifier that stays accurate.

    Say how many rows it may keep, or how much accuracy it may lose. It tries several ways to make
    prototypes, and several votes, on held-out rows. Every class keeps a prototype.

    Parameters
    ----------
    $dense_rows
    $labels
    $shrinking_parameters
    $scored_class_weight
    $random_state
    $search_parameters

    Returns
    -------
    model : ShrunkClassifier
        The fitted model. Its attributes say what it chose, and how each candidate did.

    See Also
    --------
    ShrunkClassifier : The same, as an estimator for a pipeline or a cross-validation.
    gpuknn.plot.accuracy_by_size : Draws the candidates.

    Examples
    --------
    >>> from gpuknn import shrink
    >>> X, y = [[x] for x in [*range(5), *range(20, 25)]], ["a"] * 5 + ["b"] * 5
    >>> model = shrink(X, y, keep="20%", random_state=0)
    >>> model.n_samples_fit_, model.predict([[3], [19]]).tolist()
    (2, ['a', 'b'])
    """
    model = ShrunkClassifier(keep=keep, max_loss=max_loss, real_rows=real_rows)
    model.set_params(scoring=scoring, class_weight=class_weight)
    model.set_params(random_state=random_state, n_jobs=n_jobs, device=device)
    return model.set_params(metric=metric, p=p, metric_params=metric_params).fit(X, y)
