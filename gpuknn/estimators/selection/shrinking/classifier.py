"""`shrink`, and the classifier that it returns."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from ....backend import Array, progress, to_numpy
from ....reduction import Classes, Prototypes
from ....voting import VoteRule, Weighting, check_scoring
from ...common.indexed import IndexedState
from ...common.labels import Labels, row_weights
from ...common.parameters import make_rng
from ...common.state import FittedAttribute
from ..choosing import classes_of
from ..prototypes import PrototypeVoter
from .candidates import METHODS, REAL_ROW_METHODS, Source
from .choice import best_within_budget, smallest_within_loss
from .trials import Validation


@dataclass(frozen=True)
class SizeCurve:
    """Every candidate that was tried, by ascending size, with its accuracy on unseen rows."""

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


class ShrunkClassifier(PrototypeVoter):
    """A nearest-neighbour classifier whose `fit` shrinks it; see `shrink` for the parameters.

    Attributes
    ----------
    n_samples_fit_ : int
        The prototypes kept.
    method_ : str
        How they were made: "moved centers", "centers", "medoids", "edited and condensed",
        "condensed", "templates", "random sample" or "all rows".
    n_neighbors_, weights_, temperature_
        The vote, as for `KNeighborsClassifier`.
    accuracy_, full_accuracy_ : float
        Of that method and of all rows, on training rows that were held out. Each is the best of
        many tries, and so a little flattering.
    curve_ : SizeCurve
        The `sizes`, `accuracies` and `methods` of all candidates.
    prototypes_ : array of shape (n_samples_fit_, columns)
    prototype_labels_ : array of shape (n_samples_fit_,)
    sample_indices_ : array of shape (n_samples_fit_,) or None
        The training rows kept, ascending; None if the prototypes are not training rows.
    classes_ : array of shape (classes,)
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

    def __init__(
        self,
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
    ) -> None:
        self.keep = keep
        self.max_loss = max_loss
        self.scoring = scoring
        self.class_weight = class_weight
        self.real_rows = real_rows
        self.random_state = random_state
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device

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
        """Try candidates on part of the rows, then make the chosen one afresh from them all."""
        self._check_goal()
        seed = int(make_rng(self.random_state).integers(2**63))
        index, labels = self._index_and_labels(X, y, copy=False)
        classes, n_rows = classes_of(labels), index.n_rows
        budget = n_rows if self.keep is None else _budget(self.keep, n_rows, classes.n_classes)
        has_centers = index.metric.has_means and not self.real_rows
        methods = list(METHODS if has_centers else REAL_ROW_METHODS)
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
    """Fit a small nearest-neighbour classifier that stays accurate. Every class stays.

    Parameters
    ----------
    X : array or data frame of shape (rows, columns)
    y : array of shape (rows,)
    keep : float, str or int, optional
        Ask for the most accurate model within a budget, which is never exceeded: a share (0.02 or
        "2%") or a whole number of rows.
    max_loss : float, optional
        Ask instead for the smallest model within this much accuracy of kNN on all rows; 0.01 is
        one point.
    scoring : {"accuracy", "balanced_accuracy", "f1_macro"}, default="accuracy"
        What "accurate" means, here and in the model's attributes. With no `class_weight`, the last
        two also try giving the votes of small classes more weight.
    class_weight : "balanced" or dict, default=None
        Multiplies the votes of each class, and how much its rows count in the score.
    real_rows : bool
        Keep training rows only, never averaged or moved points. That is always so for rows that
        cannot be averaged, such as those of a table with categories.
    random_state : int, numpy.random.Generator or RandomState, optional
    metric, p, metric_params, n_jobs, device
        As for `NearestNeighbors`.

    Returns
    -------
    ShrunkClassifier
        Fitted, with `n_samples_fit_`, what it chose, and the accuracy of each size tried.
    """
    model = ShrunkClassifier(keep=keep, max_loss=max_loss, real_rows=real_rows)
    model.set_params(scoring=scoring, class_weight=class_weight)
    model.set_params(random_state=random_state, n_jobs=n_jobs, device=device)
    return model.set_params(metric=metric, p=p, metric_params=metric_params).fit(X, y)
