"""Centring and projecting in one pass, with int16 products, which are twice as fast as BLAS's.

The bound allows for it as follows. The axes are rounded to integers, and then divided by a bound on
their spectral norm, so they lengthen no vector. A centred row y is scaled to a length of L =
`PROJECTED_LENGTH` and rounded, which moves it by at most sqrt(columns) / 2L of |y|. Its products
with the axes are then exact: both are shorter than 2^15, so no sum reaches 2^31.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .....backend import Array, single_threaded_blas
from .....metrics import Metric
from ....screening.bound import spectral_bound
from ....screening.transform import Transform
from ...base import Plan
from .. import records
from ..isa import ISA
from ..native.arguments import address
from ..native.library import DENSE
from ..records import PROJECTED_LENGTH, STRIDE, TILE_QUERIES

# Up to here, float32 gets a row's length right to 0.1%, and rounding adds under 64 to it.
_MOST_PROJECTED_COLUMNS = 2**14
_GROUP = 12 * TILE_QUERIES


class Projected(NamedTuple):
    vectors: Array  # (rows, width)
    tree_coords: Array  # (rows, few)
    lengths: Array  # (rows,): of the centred rows


def as_float32(transform: Transform, rows: Array) -> tuple[Array, Array | None] | None:
    """Float32 rows and any factors, whose products are the embedding; None if it needs float64."""
    if transform.centre.dtype != np.float32 or rows.dtype == np.float64:
        return None
    rows = rows.astype(np.float32, copy=False)
    if (factors := transform.metric.factors(rows)) is None:
        rows = transform.metric.embed(rows)
    return (np.ascontiguousarray(rows), factors) if rows.dtype == np.float32 else None


def project_with_blas(transform: Transform, rows: Array) -> Projected:
    centred = transform.centred(rows)
    lengths = np.sqrt(np.vecdot(centred, centred))
    return Projected(transform.vectors(centred), transform.tree_coords(centred), lengths)


class Projector:
    """Stands in for `Transform.vectors` and `tree_coords`, on rows and on queries alike."""

    def __init__(self, transform: Transform) -> None:
        n_columns, self._width = len(transform.centre), transform.width
        #: The transform, with the error of this way of applying it.
        self.transform = replace(
            transform, projection_error=1.01 * math.sqrt(n_columns) / (2 * PROJECTED_LENGTH)
        )
        both = [axes for axes in (transform.axes, transform.tree_axes) if axes is not None]
        both = [np.rint(axes * PROJECTED_LENGTH) for axes in both]
        self._n_axes = sum(axes.shape[1] for axes in both)
        padding = (0, -n_columns % STRIDE), (0, -self._n_axes % ISA.panel_rows)
        axes = np.pad(np.hstack(both), padding).astype(np.int16)
        self._n_words, self._n_padded_axes = len(axes) // 2, axes.shape[1]
        # As (panels, words, axes, the two columns of a word).
        self._axes = axes.reshape(self._n_words, 2, -1, ISA.panel_rows).transpose(2, 0, 3, 1).copy()
        self._origins = np.zeros((2, len(axes)), np.float32)
        is_narrow = transform.centre.dtype == np.float32
        self._origins[0, :n_columns] = transform.centre if is_narrow else 0
        with (
            single_threaded_blas()
        ):  # Once woken, its threads would spin on the cores that ours need.
            norm = max(1.0, *map(spectral_bound, both))
        #: About the most that dividing by that norm can shorten a vector within the axes' span.
        self.shrinkage = (norm / PROJECTED_LENGTH) ** 2
        self._for_raw, self._for_centred = (
            records.filled(
                records.PROJECTION,
                n_columns=n_columns, n_words=self._n_words, n_panels=len(self._axes),
                axes=address(self._axes), origin=address(origin),
                scale=scale, clip=transform.clip, norm=norm,
            )
            for origin, scale in zip(self._origins, (transform.scale, 1.0), strict=True)
        )  # fmt: skip

    @staticmethod
    def serves(plan: Plan) -> bool:
        """Only an integer screen: beside its own rounding, the error of this one is small."""
        transform = plan.transform
        has_axes = transform.axes is not None and (
            transform.tree_axes is not None or not plan.leaf_rows
        )
        is_short = len(transform.centre) <= _MOST_PROJECTED_COLUMNS
        return bool(ISA.int16_pairs and plan.encoding.code_range) and has_axes and is_short

    def __call__(self, rows: Array) -> Projected:
        transform, record = self.transform, self._for_raw
        is_own_embedding = type(transform.metric).embed is Metric.embed
        if rows.dtype == np.uint8 and is_own_embedding and transform.centre.dtype == np.float32:
            given: tuple[Array, Array | None] | None = np.ascontiguousarray(rows), None
        else:
            given = as_float32(transform, rows)
        if given is None:
            record, given = self._for_centred, (self.transform.centred(rows), None)
        count, (rows, factors) = len(rows), given
        products = np.empty((count + TILE_QUERIES, self._n_padded_axes), np.float32)
        lengths = np.empty(count, np.float32)
        space = np.zeros((_GROUP + 2) * self._n_words + _GROUP, np.int32)
        DENSE.call(
            "project", address(record), address(rows), rows.itemsize, address(factors),
            count, _GROUP, address(space), address(products), address(lengths),
        )  # fmt: skip
        vectors, tree_coords = (
            np.ascontiguousarray(products[:count, span])
            for span in (slice(self._width), slice(self._width, self._n_axes))
        )
        return Projected(vectors, tree_coords, lengths)
