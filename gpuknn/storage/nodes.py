"""Values in a file: how Python's are written, and the checks that each passes on its way back."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..backend import Array, is_foreign_array
from .archive import Archive, FormatError, damaged, too_new

Shape = tuple[int | None, ...]  # None stands for any length


def dump_value(value: Any) -> Any:
    """A parameter or a label as JSON, with a tag on what JSON lacks."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, np.ndarray | np.generic | bytes) or hasattr(value, "to_numpy"):
        array = np.asarray(value)
        is_mixed = array.dtype == object and array.ndim == 1
        return {"objects": [*map(dump_value, array)]} if is_mixed else array
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        return float(value) if math.isfinite(value) else {"float": str(float(value))}
    if isinstance(value, list | set | range):
        return [*map(dump_value, value)]
    if isinstance(value, tuple):
        return {"tuple": [*map(dump_value, value)]}
    if isinstance(value, dict):
        return {"dict": [[dump_value(key), dump_value(each)] for key, each in value.items()]}
    if is_foreign_array(value):
        return value
    raise TypeError(f"a model file holds data only, and no {type(value).__name__}")


@dataclass(frozen=True)
class Loading:
    """The file being read, and what the caller of `load` asked for."""

    archive: Archive
    device: str | None
    mmap: bool | None


@dataclass(frozen=True)
class Node:
    """A value of `model.json`. Each method returns it as one type, or refuses the file."""

    raw: Any
    path: str
    loading: Loading

    def wrong(self, expected: str) -> FormatError:
        return damaged(f"{self.path} should be {expected}")

    def require(self, condition: object, expected: str) -> None:
        if not condition:
            raise self.wrong(expected)

    @property
    def is_null(self) -> bool:
        return self.raw is None

    def members(self) -> dict[str, "Node"]:
        self.require(isinstance(self.raw, dict), "an object")
        return {
            key: Node(each, f"{self.path}.{key:.40}", self.loading)
            for key, each in self.raw.items()
        }

    def fields(self, *names: str) -> list["Node"]:
        """The members of an object that has just these. Another might change the answers."""
        members = self.members()
        for name in members.keys() - set(names):
            raise too_new(f"has the field {members[name].path!r}")
        self.require(len(members) == len(names), f"an object with {', '.join(names)}")
        return [members[name] for name in names]

    def items(self, length: int | None = None) -> list["Node"]:
        is_list = isinstance(self.raw, list) and length in (None, len(self.raw))
        self.require(is_list, "a list" if length is None else f"a list of {length}")
        return [Node(each, f"{self.path}[{i}]", self.loading) for i, each in enumerate(self.raw)]

    def flag(self) -> bool:
        self.require(isinstance(self.raw, bool), "true or false")
        return self.raw

    def integer(self, low: int = 0, high: int = 2**62) -> int:
        self.require(type(self.raw) is int and low <= self.raw <= high, f"from {low} to {high}")
        return self.raw

    def number(self) -> float:
        value = self.value()
        self.require(type(value) in (int, float) and not math.isnan(value), "a number")
        return float(value)

    def scalar(self) -> str | float:
        value = self.value()
        self.require(type(value) in (str, int, float, bool), "text or a number")
        return value

    def text(self, *choices: str) -> str:
        self.require(isinstance(self.raw, str), "text")
        if choices and self.raw not in choices:
            raise too_new(f"has {self.raw!r:.60} as {self.path}")
        return self.raw

    def texts(self, length: int | None = None) -> list[str]:
        return [item.text() for item in self.items(length)]

    def array(self, kinds: str, shape: Shape | None = None, *, mapped: bool = False) -> Array:
        """An array whose dtype is of one of NumPy's `kinds`."""
        if "O" in kinds and isinstance(self.raw, dict) and "objects" in self.raw:
            array = np.array(self.fields("objects")[0].texts(), object)
        else:
            array = self.loading.archive.array(self.fields("array")[0].text(), mapped)
        fits = shape is None or (
            array.ndim == len(shape)
            and all(wanted in (None, n) for wanted, n in zip(shape, array.shape, strict=True))
        )
        self.require(fits and array.dtype.kind in kinds, f"an array of {kinds!r}, shaped {shape}")
        return array

    def positions(self, length: int | None, limit: int = 2**62) -> Array:
        """An int64 vector of values from 0 up to, but without, `limit`."""
        array = self.array("iu", (length,))
        self.require(not len(array) or 0 <= array.min() <= array.max() < limit, f"below {limit}")
        return array.astype(np.int64, copy=False)

    def ascending_positions(self, length: int | None, limit: int) -> Array:
        """`positions` that ascend, of which there is at least one."""
        array = self.positions(length, limit)
        self.require(len(array) and (np.diff(array) > 0).all(), "ascending, and not empty")
        return array

    def floats(self, shape: Shape, low: float = -math.inf, *, allow_nan: bool = False) -> Array:
        """A finite float64 array with nothing below `low`; `allow_nan` allows NaN."""
        array = np.ascontiguousarray(self.array("f", shape), np.float64)
        is_fine = (np.isfinite(array) & (array >= low)) | (np.isnan(array) & allow_nan)
        self.require(is_fine.all(), f"finite and at least {low}")
        return array

    def value(self) -> Any:
        """The inverse of `dump_value`."""
        if isinstance(self.raw, list):
            return [item.value() for item in self.items()]
        if not isinstance(self.raw, dict):
            return self.raw
        self.require(len(self.raw) == 1, "a value with one tag")
        ((tag, node),) = self.members().items()
        if tag == "array":
            return self.array("biufSUMm")[()]
        if tag == "float":
            return float(node.text("inf", "-inf", "nan"))
        if tag == "dict":
            pairs = (pair.items(2) for pair in node.items())
            return {key.value(): each.value() for key, each in pairs}
        if tag not in ("tuple", "objects"):
            raise too_new(f"has the field {node.path!r}")
        values = (item.value() for item in node.items())
        return tuple(values) if tag == "tuple" else np.fromiter(values, object)
