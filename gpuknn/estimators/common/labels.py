"""Class labels and row weights: checked, encoded, and given back as they came."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...backend import (
    HOST,
    Array,
    LiveVector,
    Place,
    computable,
    is_bfloat16_tensor,
    is_foreign_array,
    namespace,
    ops,
    place_of,
    to_numpy,
)
from ...inputs import is_sparse
from ...voting import Voters

_COUNTED_RANGE = 2**16


@dataclass(frozen=True)
class SparseCodes:
    """The codes of an output that is mostly one class, as each column of a sparse y is."""

    n_rows: int
    rows: Array  # ascending, and at least one
    codes: Array  # of those rows
    other_code: int  # of every other row

    @classmethod
    def of(cls, codes: Array) -> "SparseCodes":
        xp = namespace(codes)
        commonest = int(xp.argmax(ops.bincount(codes, int(xp.max(codes)) + 1)))
        is_listed = codes != commonest
        is_listed[0] = True
        return cls(codes.shape[0], ops.flatnonzero(is_listed), codes[is_listed], commonest)

    def take(self, rows: Array) -> Array:
        xp = namespace(rows)
        at = xp.reshape(xp.searchsorted(self.rows, xp.reshape(rows, (-1,))), rows.shape)
        at = ops.at_most(at, self.rows.shape[0] - 1)
        return xp.where(ops.take(self.rows, at) == rows, ops.take(self.codes, at), self.other_code)


@dataclass(frozen=True)
class Labels:
    """One output's classes, and each training row's."""

    classes: Array  # sorted, in the library that the labels came in
    # (rows,) int64 positions in `classes`, in the place that computes: an array, or a `LiveVector`.
    # One of several outputs may have `SparseCodes` instead.
    held: Array

    @property
    def codes(self) -> Array:
        """An array, or `SparseCodes`. After a removal it is a copy, which `codes_of` avoids."""
        return self.held.whole if isinstance(self.held, LiveVector) else self.held

    def _live_codes(self) -> LiveVector:
        return self.held if isinstance(self.held, LiveVector) else LiveVector(self.all_codes())

    @property
    def n_classes(self) -> int:
        return self.classes.shape[0]

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.held, SparseCodes)

    def codes_of(self, rows: Array) -> Array:
        is_array = not isinstance(self.held, SparseCodes | LiveVector)
        return ops.take(self.held, rows) if is_array else self.held.take(rows)

    @cached_property
    def sizes(self) -> Array:
        """The rows of each class: (classes,)."""
        with place_of(self.codes.rows if self.is_sparse else self.codes).active():
            return ops.bincount(self.all_codes(), self.n_classes)

    def of_voters(self, voters: Voters) -> Voters:
        return voters.labelled(self.codes_of, self.sizes)

    def all_codes(self) -> Array:
        """A code for every row, even if they are held sparse."""
        if not self.is_sparse:
            return self.codes
        return self.codes_of(place_of(self.codes.rows).arange(self.codes.n_rows))

    def subset(self, rows: Array) -> "Labels":
        codes = self.codes_of(rows)
        return Labels(self.classes, SparseCodes.of(codes) if self.is_sparse else codes)

    def without(self, rows: Array) -> "Labels":
        """Without these ascending host rows, and without any class that only they had."""
        codes, sizes, classes = self._live_codes(), to_numpy(self.sizes), self.classes
        place = place_of(codes.held)
        lost = np.bincount(to_numpy(codes.take(place.put(rows))), minlength=self.n_classes)
        codes, is_kept = codes.without(rows), (sizes > lost) | (sizes == 0)
        if not is_kept.all():
            classes = to_numpy(classes)[is_kept]
            if classes.dtype.kind in "US":  # The width would tell of the longest name.
                classes = np.array(classes.tolist())
            classes = place_of(self.classes).put(classes)
            codes = LiveVector(ops.take(place.put(is_kept.cumsum() - 1), codes.whole))
        left = Labels(classes, SparseCodes.of(codes.whole) if self.is_sparse else codes)
        return left.of_sizes(place.put((sizes - lost)[is_kept]))

    def of_sizes(self, sizes: Array) -> "Labels":
        """These labels, spared the count of every row after a small change."""
        vars(self)["sizes"] = sizes
        return self

    def decode(self, codes: Array, home: Place) -> Array:
        """The labels for `codes`: in `home` if it can hold every class, and else in NumPy."""
        if home is HOST and isinstance(self.classes, np.ndarray):
            return self.classes.take(to_numpy(codes))
        is_native = place_of(self.classes) == home and home.can_compute
        if not (is_native or home.holds(to_numpy(self.classes))):
            return to_numpy(self.classes)[to_numpy(codes)]
        if not (is_native or home.can_compute):
            return home.put(to_numpy(self.classes)[to_numpy(codes)])
        with home.active():
            return ops.take(home.put(self.classes), home.put(codes))


def as_array(values: Any) -> Array:
    """Targets or weights, as an array of the library that they came in."""
    if is_sparse(values):
        return values.toarray()
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return np.where(values.mask, None, values.data)  # type: ignore[call-overload]
    array = place_of(values).put(values)
    if is_bfloat16_tensor(array):  # Only rows are worth keeping in 16 bits.
        return array.float()
    if isinstance(values, list | tuple) and array.dtype.kind == "U":
        # NumPy would turn a NaN or a number among text into text.
        is_text = all(isinstance(value, str) for value in np.asarray(values, object).flat)
        return array if is_text else np.asarray(values, object)
    return array


def as_vector(values: Any, n_rows: int, name: str) -> Array:
    """One value for each row, as an array of the library that it came in."""
    if values is None:
        raise ValueError(
            f"This estimator requires {name} to be passed, but the target {name} is None."
        )
    vector = as_array(values)
    if vector.ndim == 2 and vector.shape[1] == 1 and name == "y":
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        vector = vector[:, 0]
    if vector.ndim != 1:
        raise ValueError(f"{name} should be a 1d array; got shape {tuple(vector.shape)}.")
    if vector.shape[0] != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows, but {name} has "
            f"{vector.shape[0]} values."
        )
    return vector


def _refuse_rows(is_bad: Array, message: str) -> None:
    rows = ops.flatnonzero(is_bad)
    if rows.shape[0]:
        raise ValueError(message.format(row=int(rows[0])))


def _is_missing(label: Any) -> bool:
    # NaN and NaT differ from themselves; pandas' NA answers a comparison with itself.
    differs = label != label
    return label is None or not isinstance(differs, bool | np.bool_) or bool(differs)


def check_labels(y: Any, n_rows: int, name: str = "y") -> Array:
    """`y` as a vector of labels, none of which is missing."""
    given = as_vector(y, n_rows, name)
    y = computable(given)
    xp = namespace(y)
    missing = name + " has a missing label (NaN, infinity or None) at row {row}. Drop or label it."
    if not is_foreign_array(y) and y.dtype.kind in "OMmT":
        if y.dtype.kind in "OT" and set(map(type, y.tolist())) == {str}:
            return given
        _refuse_rows(np.fromiter(map(_is_missing, y), bool, n_rows), missing)
        if y.dtype.kind == "O" and not all(isinstance(label, str) for label in y):
            raise ValueError(
                f"Unknown label type: {name} holds objects that are not all text. Convert it to "
                "numbers or to text."
            )
    elif (is_foreign_array(y) or y.dtype.kind == "f") and xp.isdtype(y.dtype, "real floating"):
        _refuse_rows(~xp.isfinite(y), missing)
        _refuse_rows(
            y != xp.floor(y),
            f"Unknown label type: continuous. {name} has a fraction at row {{row}}; use whole "
            "numbers or text for classes, or a regressor for quantities.",
        )
    return given


def _unique_inverse(y: np.ndarray) -> tuple[Array, Array]:
    """NumPy's function of this name, without its sort of all the labels, which one core does."""
    if y.dtype.kind in "OT":
        labels = y.tolist()
        numbers = {label: number for number, label in enumerate(sorted(set(labels)))}
        codes = np.fromiter(map(numbers.__getitem__, labels), np.int64, len(labels))
        return np.array(list(numbers), y.dtype), codes
    if y.dtype.kind in "biuf" and y.size:
        low, high = int(y.min()), int(y.max())
        if high - low < _COUNTED_RANGE and max(-low, high) < 2**62:
            codes = y.astype(np.int64)
            codes -= low
            is_present = np.bincount(codes) > 0
            classes = (np.flatnonzero(is_present) + low).astype(y.dtype)
            return classes, codes if is_present.all() else (is_present.cumsum() - 1).take(codes)
    classes = np.unique(y)
    return classes, np.searchsorted(classes, y)


def encode_labels(y: Array, place: Place) -> Labels:
    """Encode labels that `check_labels` has passed."""
    origin = place_of(y)
    if origin.can_compute and not origin.is_numpy:
        xp = origin.xp
        with origin.active():
            # The copy is contiguous, as torch wants.
            numbers = xp.astype(y, xp.int64 if y.dtype == xp.bool else y.dtype, copy=True)
            values = xp.sort(xp.unique_values(numbers))
            classes, codes = xp.astype(values, y.dtype), xp.searchsorted(values, numbers)
    else:
        classes, codes = _unique_inverse(to_numpy(y))
        classes = origin.put(classes)
    return Labels(classes, place.put(codes))


def check_same_kind(labels: Array, classes: Array, name: str, known: str = "classes") -> None:
    """Refuse NumPy `labels` that are text where the `classes` are numbers, or the reverse."""
    if (labels.dtype.kind in "biuf") != (classes.dtype.kind in "biuf"):
        raise ValueError(
            f"{name} has dtype {labels.dtype}, but the {known} have dtype {classes.dtype}. Pass "
            "labels of the kind given to 'fit'."
        )


def _united(old: Array, new: Array) -> tuple[Array, Array]:
    """The ascending classes of both, and where each of `old` and then of `new` lies among them."""
    if old.dtype == new.dtype:  # Most additions bring no new class, and then need no sort.
        found = np.minimum(old.searchsorted(new), len(old) - 1)
        if (old[found] == new).all():
            return old, np.concat([np.arange(len(old)), found])
    return np.unique(np.concat([old, new]), return_inverse=True)


def joined_labels(earlier: Labels, later: Labels, place: Place, name: str = "y") -> Labels:
    """The labels of both sets of rows, as if they had been encoded together."""
    old, new = to_numpy(earlier.classes), to_numpy(later.classes)
    check_same_kind(new, old, name, "classes" if name == "y" else name)
    classes, positions = _united(old, new)
    with place.active():
        codes = earlier._live_codes()
        if len(old) and positions[len(old) - 1] >= len(old):  # A new class precedes an old one.
            codes = LiveVector(ops.take(place.put(positions[: len(old)]), codes.whole))
        codes = codes.extended(ops.take(place.put(positions[len(old) :]), later.all_codes()))
        held = SparseCodes.of(codes.whole) if earlier.is_sparse else codes
    origin = place_of(earlier.classes)
    joined = Labels(origin.put(classes) if origin.holds(classes) else classes, held)
    sizes = np.bincount(positions, np.concat([to_numpy(earlier.sizes), to_numpy(later.sizes)]))
    return joined.of_sizes(place.put(sizes.astype(np.int64)))


def check_sample_weight(sample_weight: Any, n_rows: int, *, may_be_zero: bool = False) -> Array:
    """Finite, non-negative float64 weights on the host, by default not all zero."""
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = to_numpy(as_vector(sample_weight, n_rows, "sample_weight")).astype(np.float64)
    _refuse_rows(
        ~(np.isfinite(weights) & (weights >= 0)),
        "sample_weight is negative, NaN or infinite at row {row}. Weights must be 0 or more.",
    )
    if not (may_be_zero or weights.any()):
        raise ValueError("Every sample_weight is zero. At least one weight must be above zero.")
    return weights


def class_weights(classes: Array, totals: Array | None, class_weight: Any) -> Array:
    """Each class's weight, on the host. "balanced" reads `totals`, each class's sum of weights."""
    names = to_numpy(classes).tolist()
    if isinstance(class_weight, dict):
        unknown = sorted(class_weight.keys() - names, key=str)
        # A fold of a cross-validation may lack a class; a misspelt name leaves one unweighted.
        if unknown and any(name not in class_weight for name in names):
            raise ValueError(f"class_weight names {unknown}, but the classes are {names}.")
        by_class = np.array([class_weight.get(name, 1.0) for name in names], np.float64)
        if not np.all(np.isfinite(by_class) & (by_class >= 0)):
            raise ValueError(f"class_weight must hold finite weights of 0 or more: {class_weight}.")
        return by_class
    if isinstance(class_weight, str) and class_weight == "balanced" and totals is not None:
        return totals.sum() / (np.count_nonzero(totals) * np.where(totals > 0, totals, 1))
    raise ValueError(f"class_weight must be None, 'balanced' or a dict; got {class_weight!r}.")


def row_weights(labels: Labels, class_weight: Any, sample_weight: Any) -> Array | None:
    """The product of class and sample weights for each row, on the host; None if there are none."""
    weights = sample_weight
    if weights is not None:
        check_sample_weight(weights, len(weights))
    if class_weight is None:
        return weights
    codes = to_numpy(labels.codes)
    totals = np.bincount(codes, weights, labels.n_classes)
    by_class = class_weights(labels.classes, totals, class_weight)
    weights = by_class[codes] * (1.0 if weights is None else weights)
    if not weights.any():
        raise ValueError("class_weight gives every row a weight of zero.")
    return weights
