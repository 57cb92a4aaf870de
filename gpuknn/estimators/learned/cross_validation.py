"""`X=None` for a classifier whose map has seen the labels: answer each fold by a fit without it."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from ...backend import Array, Place, to_numpy
from ...inputs import is_sparse

Method = TypeVar("Method", bound=Callable[..., Any])

N_FOLDS = 5


class OwnRows(NamedTuple):
    """Stands for `X`: training rows, by their numbers."""

    numbers: Array


def cross_validated(method: Method) -> Method:
    """`method`, with `X=None` answered fold by fold."""

    @wraps(method)
    def answer(model: Any, X: Any = None, *arguments: Any, **options: Any) -> Any:
        if X is not None:
            return method(model, X, *arguments, **options)
        state = model._fitted()
        state.given.check_none_left_out()
        if state.learned["training_set"].rows is None:
            raise ValueError("X=None needs a model that never had rows of weight zero. Pass X.")
        folds, blind, answers = state.learned["training_set"].folds(N_FOLDS), copy(model), []
        for fold in np.unique(folds):
            blind._state = model._without(state, folds == fold)
            queries = OwnRows(np.flatnonzero(folds == fold))
            answers.append(method(blind, queries, *arguments, **options))
        return _joined(answers, np.argsort(np.argsort(folds, kind="stable")), state.home)

    return cast(Method, answer)


def _joined(parts: Sequence[Any], order: Array, home: Place) -> Any:
    """The folds' arrays, graphs or named tuples of arrays as one, with its rows in `order`."""
    if isinstance(parts[0], tuple):
        return type(parts[0])(*(_joined(each, order, home) for each in zip(*parts, strict=True)))
    if is_sparse(parts[0]):
        from scipy.sparse import vstack

        return vstack(parts, format="csr")[order]
    joined = np.concatenate([*map(to_numpy, parts)])[order]
    return home.put(joined) if joined.dtype.kind == "f" or home.holds(joined) else joined
