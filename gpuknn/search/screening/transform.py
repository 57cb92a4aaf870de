"""The map from rows to the short, well-scaled vectors that are pruned and screened."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ...backend import Array, Place, block_rows, namespace, ops, place_of, spans
from ...metrics import Distortion, Metric
from .bound import accumulated, query_margins

# Vectors are clipped here, so that float32 scores stay finite whatever the input.
LARGEST_COORDINATE = 2.0**40
#: A value this many times the usual size is outlying.
OUTLYING = 64.0
_CENTRING_ROWS = 128


@dataclass(frozen=True, eq=False)
class Transform:
    """Embed, centre, scale, clip and, given axes, project. Any choice of these is exact."""

    metric: Metric
    centre: Array  # (columns,), float32 only if float32 arithmetic on it is safe
    scale: float  # a power of two
    precise: bool = False  # float64 vectors rather than float32
    axes: Array | None = None  # (columns, width), of spectral norm at most 1
    tree_axes: Array | None = None  # the same, for the tree coordinates
    clip: float = LARGEST_COORDINATE  # a power of two: the largest coordinate before projection
    projection_error: float = 0.0  # of an engine that projects in its own way, as a share of length
    row_error: float = 0.0  # the largest of the training rows' `Metric.embedding_errors`

    @property
    def width(self) -> int:
        return self.centre.shape[0] if self.axes is None else self.axes.shape[1]

    @property
    def n_tree_coords(self) -> int:
        return self.centre.shape[0] if self.tree_axes is None else self.tree_axes.shape[1]

    @property
    def roundoff(self) -> float:
        return 2.0**-53 if self.precise else 2.0**-24

    @cached_property
    def dtype(self) -> Any:
        xp = namespace(self.centre)
        return xp.float64 if self.precise else xp.float32

    @cached_property
    def error(self) -> float:
        """How far rounding can move a vector, as a share of its Euclidean length."""
        n_columns = self.centre.shape[0]
        widths = [axes.shape[1] for axes in (self.axes, self.tree_axes) if axes is not None]
        projecting = accumulated(n_columns, self.roundoff) * math.sqrt(max(widths, default=0))
        if self.projection_error:
            projecting = self.projection_error + accumulated(0, self.roundoff)
        to_norm = math.sqrt(n_columns) if self.metric.screen_norm == 1 else 1.0
        return (3 * self.roundoff + projecting) * to_norm * self._summing

    @cached_property
    def _summing(self) -> float:
        """Covers the rounding of a length, and of a score or box distance made from differences."""
        return 1 + 2 * accumulated(self.centre.shape[0], self.roundoff)

    @cached_property
    def distortion(self) -> Distortion:
        """The metric's `max_distortion`, carried through this transform and its rounding."""
        n_columns = self.centre.shape[0]
        embedded = self.metric.max_distortion(n_columns)
        to_euclidean = math.sqrt(n_columns) if self.metric.screen_norm == math.inf else 1.0
        stretch = (1 + self.error * to_euclidean) * self._summing
        return embedded._replace(gain=self.scale * embedded.gain * stretch)

    @cached_property
    def looseness(self) -> float:
        """A guess at the factor by which rounding makes `distortion` overstate a distance."""
        n_columns = self.centre.shape[0]
        least = self.metric.min_distortion(n_columns) or self.metric.max_distortion(n_columns)
        return self.distortion.gain / (self.scale * least.gain) * self._summing * (1 + 2.0**-14)

    def moved_to(self, place: Place) -> "Transform":
        arrays = {name: getattr(self, name) for name in ("centre", "axes", "tree_axes")}
        return replace(self, **{name: place.put(a) for name, a in arrays.items() if a is not None})

    def covering(self, rows: Array) -> "Transform":
        """This transform with the `row_error` of these training rows."""
        if not self.metric.has_embedding_errors:
            return self
        place = place_of(rows)
        blocks = spans(rows.shape[0], block_rows(place, 24 * rows.shape[1]))
        errors = (place.xp.max(self.metric.embedding_errors(rows[block, :])) for block in blocks)
        return replace(self, row_error=max(map(float, errors)))

    def centred(self, rows: Array) -> Array:
        """The rows before any projection."""
        xp, embedded = namespace(rows), self.metric.embed(rows)
        narrow = not self.precise and xp.float64 not in (embedded.dtype, self.centre.dtype)
        dtype = xp.float32 if narrow else xp.float64
        moved = ops.as_dtype(embedded if narrow else ops.unflushed(embedded), dtype) - self.centre
        ops.clip_in_place(moved, self.clip / self.scale)
        moved *= self.scale
        return ops.as_dtype(moved, self.dtype)

    def vectors(self, centred: Array) -> Array:
        """What the screen compares: (rows, width)."""
        return centred if self.axes is None else _product(centred, self.axes)

    def tree_coords(self, centred: Array) -> Array:
        """What the tree's boxes bound: (rows, few)."""
        return centred if self.tree_axes is None else _product(centred, self.tree_axes)

    def margins(self, centred: Array, queries: Array) -> Array:
        """The float64 `margins` for `screen_radius`, of `queries` that are also given centred."""
        xp = namespace(centred)
        return self.margins_at(xp.sqrt(xp.astype(xp.vecdot(centred, centred), xp.float64)), queries)

    def margins_at(self, lengths: Array, queries: Array) -> Array:
        """`margins`, given the float64 lengths of the centred queries."""
        margins = query_margins(lengths, self.error * self._summing)
        if self.metric.has_embedding_errors:
            # Later rounding stretches these as it does any distance, by far less than twice.
            margins += (self.metric.embedding_errors(queries) + self.row_error) * (2 * self.scale)
        return margins


def _product(centred: Array, axes: Array) -> Array:
    return centred @ ops.as_dtype(axes, centred.dtype)


def learn_transform(sample: Array, metric: Metric) -> Transform:
    """A transform without axes in which most of `sample` lies about 1 from the origin."""
    xp = namespace(sample)
    embedded = metric.embed(sample[: min(sample.shape[0], _CENTRING_ROWS), :])
    values = xp.astype(ops.unflushed(embedded), xp.float64)
    n_rows = values.shape[0]
    # A winsorised mean and a median, so that outlying rows do not cost the others their precision.
    # Each limit is the least extreme of a few groups' extremes.
    n_groups = 1 + n_rows // 16
    groups = xp.reshape(values[: n_rows - n_rows % n_groups, :], (n_groups, -1, values.shape[1]))
    low, high = xp.max(xp.min(groups, axis=1), axis=0), xp.min(xp.max(groups, axis=1), axis=0)
    centre = xp.mean(xp.minimum(xp.maximum(values, low), high), axis=0)
    # The median for a column with many outlying values, such as placeholders for missing ones.
    ranges = high - low
    varying = xp.sort(ranges[ranges > 0])
    if varying.shape[0] and varying[-1] > (
        widest := OUTLYING * varying[(varying.shape[0] - 1) // 2]
    ):
        centre = xp.where(ranges > widest, xp.sort(values, axis=0)[n_rows // 2, :], centre)
    extents = xp.sort(xp.max(xp.abs(values - centre), axis=1))
    spread = float(extents[n_rows // 2]) or float(extents[-1]) or 1.0
    exponent = min(max(math.frexp(spread)[1], -480), 960)
    is_moderate = abs(exponent) < 40 and float(xp.max(xp.abs(centre))) < 2.0**80
    if embedded.dtype != xp.float64 and is_moderate:
        centre = xp.astype(centre, xp.float32)
    return Transform(metric, centre, 2.0**-exponent)
