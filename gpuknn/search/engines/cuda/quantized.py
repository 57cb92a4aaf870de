"""The formats that the tensor cores screen in, and the bound for each.

The steps of `bound` cover 8-bit integers, whose scores are exact. For float16:

7. Rounding moves the query by its own residual r, and a row to x by at most e * |x| + f, with e for
   float16's last bit and f for the coordinates that become zero. So vectors at most R apart end at
   most R' apart, where R' <= R + r + e * (|q| + R') + f.
8. Products of float16 numbers are exact in float32. PTX promises to add them with at least
   float32's precision, in no set order or direction of rounding. Each of n terms thus costs at most
   2 ** -23 * |q| * |x|. Since (|q| + |x|)^2 >= 4 * |q| * |x|, `product_error` covers that four
   times over.

`pack` centres and scales in float64, which moves a vector far less than `_SPARE` of its length. So
only rows that are projected first, in the transform's own precision, need the transform's margins.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from triton import cdiv, next_power_of_2

from ....backend import Array, Place, block_rows, ops, place_of, spans
from ....metrics import Cosine, Minkowski
from ...screening.bound import product_error
from ..base import Encoding, Plan
from . import pack, screen

Launch = Any  # a `launch.Launcher`

INT8 = Encoding("int8", 0.00075, code_range=127)
FLOAT16 = Encoding("float16", 0.0015, roundoff=2.0**-23)

# The transform's vectors lie about 1 from the origin; this brings them to the middle of float16's
# range.
_HALF_SCALE, _HALF_LARGEST, _HALF_ERROR = 32.0, 65504.0, 2.0**-11
# Covers float32's rounding of a residual, and of a float64 on its way to float16.
_SPARE = 2.0**-20
#: A vector of up to this many bytes is multiplied whole; a longer one, in chunks of half as many.
WHOLE_BYTES = 256


class QuantizedVectors(NamedTuple):
    values: Array  # (rows, padded width)
    offsets: Array  # (rows,): |vector|^2 / 2
    margins: Array  # (rows,): how far rounding has moved each


class Packer:
    """Turns rows into vectors, as a plan says."""

    def __init__(self, place: Place, plan: Plan, launch: Launch) -> None:
        xp, metric = place.xp, plan.transform.metric
        self.place, self.launch, self.is_integer = place, launch, bool(plan.encoding.code_range)
        # The transform's own products must keep the precision that its error counts on.
        self.transform = transform = replace(
            plan.transform, precise=not ops.float32_products_are_ieee(place)
        )
        largest: float
        if self.is_integer:
            self.dtype, self.code_scale = xp.int8, plan.code_scale
            largest = min(
                INT8.code_range, math.isqrt(screen.LARGEST_SCORE.value // (2 * transform.width))
            )
        else:
            self.dtype, self.code_scale, largest = xp.float16, _HALF_SCALE, _HALF_LARGEST
        whole = WHOLE_BYTES // (1 if self.is_integer else 2)
        padded = max(pack.PACKED_COLUMNS.value, next_power_of_2(transform.width))
        self.width = padded if padded <= whole else cdiv(transform.width, whole // 2) * (whole // 2)
        #: Whether `pack` needs no array call before it.
        self.reads_rows = transform.axes is None and type(metric) in (Minkowski, Cosine)
        if transform.axes is None:
            self.centre, scale = (
                xp.astype(transform.centre, xp.float64),
                transform.scale * self.code_scale,
            )
        else:
            self.centre, scale = place.zeros(transform.width, xp.float64), self.code_scale
        self.limits = place.put(np.array([scale, largest], np.float64))

    def queries(self, rows: Array) -> QuantizedVectors:
        place, n_rows = self.place, rows.shape[0]
        vectors = QuantizedVectors(
            place.empty((n_rows, self.width), self.dtype),
            place.empty(n_rows, place.xp.float64),
            place.empty(n_rows, place.xp.float32),
        )
        if self.transform.axes is None:
            self._pack(
                rows if self.reads_rows else self.transform.metric.embed(rows), None, vectors
            )
            return vectors
        centred = self.transform.centred(rows)
        self._pack(self.transform.vectors(centred), None, vectors)
        return vectors._replace(
            margins=vectors.margins + self.transform.margins(centred, rows) * self.code_scale
        )

    def tiles(self, rows: Array, order: Array) -> tuple[Array, Array, Array]:
        """The rows in `order` as whole tiles: vectors, offsets, and the screen's `bound`."""
        place, transform, (n_rows, n_columns) = self.place, self.transform, rows.shape
        xp, n_slots = place.xp, cdiv(n_rows, screen.TILE_ROWS.value) * screen.TILE_ROWS.value
        values = place.zeros((n_slots, self.width), self.dtype)
        # No limit is low enough for the slots that fill up the last tile.
        filler = (
            (2 * screen.LARGEST_SCORE.value, xp.int32)
            if self.is_integer
            else (math.inf, xp.float32)
        )
        offsets, residuals = place.full(n_slots, *filler), place.empty(n_rows, xp.float32)
        for block in spans(
            n_rows, n_rows if self.reads_rows else block_rows(place, 32 * n_columns)
        ):
            vectors = QuantizedVectors(values[block], offsets[block], residuals[block])
            if self.reads_rows:
                self._pack(rows, order[block], vectors)
            elif transform.axes is None:
                self._pack(transform.metric.embed(ops.take(rows, order[block])), None, vectors)
            else:
                self._pack(
                    transform.vectors(transform.centred(ops.take(rows, order[block]))),
                    None,
                    vectors,
                )
        return values, offsets, place.put(np.array(self._bound(residuals)))

    def _pack(self, rows: Array, order: Array | None, vectors: QuantizedVectors) -> None:
        n_rows = vectors.offsets.shape[0]
        self.launch(
            pack.pack, (cdiv(n_rows, pack.PACKED_ROWS.value),),
            ops.contiguous(rows), order, self.centre, self.limits, *vectors,
            n_rows, rows.shape[1], self.width,
            UNIT=self.reads_rows and type(self.transform.metric) is Cosine,
        )  # fmt: skip

    def _bound(self, residuals: Array) -> list[float]:
        """The constants of `screen.lowest_scores`."""
        transform = self.transform
        if self.is_integer:
            share, shift, error = _SPARE, float(place_of(residuals).xp.max(residuals)) + _SPARE, 0.0
        else:
            share, shift = (
                _HALF_ERROR + _SPARE,
                math.sqrt(transform.width) * pack.HALF_SMALLEST.value,
            )
            error = product_error(1.0, 0.0, transform.width, FLOAT16.roundoff)
        stretch = (1 + _SPARE) / (1 - share)
        return [
            transform.distortion.gain * self.code_scale,
            transform.distortion.floor,
            share,
            shift,
            stretch,
            error,
        ]
