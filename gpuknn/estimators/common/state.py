"""What `fit` learns, as one immutable value that is swapped whole.

A call reads the state once and works from that, so it sees the model before a change or after it,
and never waits. A change builds a new state from the old one, under a lock that writers share.
"""

import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import joblib
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from .docstrings import documented


@dataclass(frozen=True, eq=False, kw_only=True)
class State:
    parameters: Mapping[str, Any]  # those that the fit was built on, as they were
    learned: Mapping[str, Any] = field(default_factory=dict)  # whatever else, by name


class FittedAttribute:
    """A public attribute such as `classes_`: the state's `path`, or else its entry in `learned`."""

    def __init__(self, path: str | None = None) -> None:
        self._read = path and attrgetter(path)

    def __set_name__(self, _owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: "StatefulEstimator | None", _owner: type) -> Any:
        if model is None:
            return self
        state = model._latest_state()
        return self._read(state) if self._read else state.learned[self._name]


class ClassifierAttribute:
    """A public attribute that a wrapper reads from its `classifier_`, under the same name."""

    def __set_name__(self, _owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: Any, _owner: type) -> Any:
        return self if model is None else getattr(model.classifier_, self._name)


class _WriteLocks:
    """A lock for each estimator, kept outside it so that it can be copied and pickled."""

    def __init__(self) -> None:
        self.guard = threading.Lock()
        self.locks: WeakKeyDictionary[object, threading.RLock] = WeakKeyDictionary()


_write_locks = _WriteLocks()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _WriteLocks.__init__(_write_locks))


def _is_same(now: Any, then: Any) -> bool:
    if isinstance(now, str | int | float) and isinstance(then, str | int | float):
        return now == then
    return joblib.hash(now) == joblib.hash(then)


def check_unchanged(model: Any, parameters: Mapping[str, Any], at_fit: Mapping[str, Any]) -> None:
    for name, now in parameters.items():
        then = at_fit.get(name)
        if now is not then and not _is_same(now, then):
            raise NotFittedError(
                f"This {type(model).__name__} was fitted with {name}={then!r}, which has "
                f"changed to {now!r} since. Call 'fit' again, or set it back."
            )


class StatefulEstimator(BaseEstimator):
    """An estimator that holds its parameters, and one `State`."""

    _state: Any
    #: The parameters that `fit` builds on. Any other takes effect as soon as it is set.
    _fixed_at_fit: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        documented(cls)

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in self.__dict__

    def _fixed_parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._fixed_at_fit}

    def _write_lock(self) -> threading.RLock:
        """Held from reading the state until replacing it."""
        with _write_locks.guard:
            return _write_locks.locks.setdefault(self, threading.RLock())

    def _adopt(self, state: State) -> None:
        """The last step of a change, so that one that fails leaves the model as it was."""
        with self._write_lock():
            self._state = state

    def _latest_state(self) -> Any:
        if (state := self.__dict__.get("_state")) is None:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )
        return state

    def _state_to_save(self) -> Any:
        return self._fitted()

    def _fitted(self) -> Any:
        """The state for one call, unless a parameter that it was built on has changed."""
        state = self._latest_state()
        check_unchanged(self, self._fixed_parameters(), state.parameters)
        return state
