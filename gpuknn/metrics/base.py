"""What a metric provides: its exact rdist, and how far apart that lets two screened vectors be."""

import math
from typing import NamedTuple

from ..backend import Array, namespace, ops, place_of

LANES = 16
LARGEST_RDIST = 1e300
# What a reduced distance can lose to underflow, with room to spare.
SMALLEST_RDIST = 1e-300
# The part of a gain that pays for a shift of the embeddings.
_SHARE = 2.0**-16


def ordered_sum(terms: Array) -> Array:
    """Add along the last axis in the one order that every engine follows.

    Column j joins running total j mod 16. The totals then fold in halves: 16, 8, 4, 2, 1.
    """
    xp, n_terms = namespace(terms), terms.shape[-1]
    width = min(LANES, 1 << (n_terms - 1).bit_length())
    totals = terms
    if n_terms != width:
        n_whole, rest = divmod(n_terms, width)
        strips = xp.reshape(terms[..., : n_terms - rest], (*terms.shape[:-1], n_whole, width))
        totals = ops.add_in_order(strips)
        if rest:
            totals[..., :rest] += terms[..., n_terms - rest :]
    while width > 1:
        width //= 2
        totals = totals[..., :width] + totals[..., width:]
    return totals[..., 0]


def widened(rows: Array) -> Array:
    """Dense float64 rows."""
    if hasattr(rows, "toarray"):
        rows = rows.toarray()
    xp = namespace(rows)
    return xp.astype(ops.unflushed(rows), xp.float64, copy=False)


class Distortion(NamedTuple):
    """Rows with a computed rdist s have embeddings at most gain * (s + floor) ** root apart."""

    gain: float
    floor: float
    root: float

    def loosened(self, error: float, extent: float) -> "Distortion":
        """For embeddings that rounding moves by `error` times their length.

        One of the two rows must be at most `extent` long, which bounds the other's length too.
        """
        shift = 4 * error * extent / (_SHARE * self.gain)
        gain = self.gain * (1 + 4 * error + _SHARE)
        return Distortion(gain, self.floor + shift ** (1 / self.root), self.root)

    def tightened(self, error: float, extent: float) -> "Distortion":
        """`loosened` for a `Metric.min_distortion`. Above the floor, `_SHARE` covers the shift."""
        gain = self.gain * (1 - _SHARE) / (1 + 4 * error)
        return Distortion(gain, self.loosened(error, extent).floor, self.root)


class Metric:
    """A distance. `rdist` alone makes it searchable; the rest lets engines skip most pairs."""

    #: The norm (1, 2 or inf) in which `max_distortion` holds, or None if the metric has no screen.
    screen_norm: float | None = None
    #: Whether `max_distortion` holds only with the two rows' `embedding_errors` added.
    has_embedding_errors = False
    #: Whether the mean of some rows is a row that the metric can measure.
    has_means = True
    #: Whether NaN stands for a missing value, rather than for a fault.
    allows_missing = False
    #: Whether `learn` gives a metric that depends on the training rows.
    learns = False
    #: Whether `learn` needs the rows' classes, and whether it has had them.
    needs_classes = knows_classes = False
    #: Whether the metric runs on NumPy only.
    needs_host = False
    #: Whether several threads may compute distances at once.
    is_thread_safe = True
    #: Whether the rows may be a sparse matrix.
    takes_sparse = False
    #: Whether the rows are a table, whose columns may hold text.
    reads_tables = False
    #: Whether a query holds its distances to the training rows, in place of values.
    is_precomputed = False
    #: Whether it makes sense to scale each column by its range first.
    suits_scaled_columns = True
    #: Whether distances take so few values that many rows usually tie for the k-th place.
    ties_often = False
    #: The reduced distance of a pair that has no distance. Such a row comes last, and has no vote.
    undefined_rdist = math.inf
    #: The default temperature of softmax weights, if distances have a scale of their own.
    softmax_temperature: float | None = None

    @property
    def learns_distances(self) -> bool:
        """Whether what it learns changes the distances, and not just how they are screened."""
        return self.learns

    @property
    def product_form(self) -> str | None:
        """ "squares" or "cosines", if one matrix product of that kind gives every distance."""
        return None

    def learn(self, rows: Array, classes: Array | None) -> "Metric":
        """This metric, set for checked training rows and their class codes. It starts afresh."""
        return self

    def as_queries(self, rows: Array) -> Array:
        """Training rows as they would be if they came as new queries."""
        return rows

    def rdist(self, a: Array, b: Array) -> Array:
        """Exact rdist of float64 rows, which broadcast against each other: (..., d) -> (...)."""
        raise NotImplementedError

    def table(self, a: Array, b: Array) -> Array:
        """The rdist of every row of `a` with every row of `b`, from rows in their stored form."""
        return self.rdist(widened(a)[:, None, :], widened(b)[None, :, :])

    def pair_bytes(self, n_columns: int) -> float:
        """The scratch space that `table` takes for each pair."""
        return 24 * n_columns

    def to_distances(self, rdist: Array) -> Array:
        return rdist

    def to_rdist(self, distances: Array) -> Array:
        """The inverse of `to_distances`, up to rounding."""
        return distances

    def largest_value(self, n_columns: int) -> float:
        """The largest magnitude for which no reduced distance overflows."""
        return LARGEST_RDIST / n_columns

    @property
    def has_row_checks(self) -> bool:
        return type(self).check_rows is not Metric.check_rows

    def check_rows(self, rows: Array, name: str, first_row: int) -> None:
        """Refuse finite rows that the metric cannot measure."""

    def embed(self, rows: Array) -> Array:
        """The rows in the screen's space. `max_distortion` covers their rounding."""
        return rows

    def embedding_errors(self, rows: Array) -> Array:
        """What each row adds to the bound of `max_distortion`, if `has_embedding_errors`."""
        raise NotImplementedError

    def constant_rdist(self, queries: Array) -> Array:
        """The rdist of each query that by definition has the same with all rows, and else NaN."""
        place = place_of(queries)
        return place.full(queries.shape[0], math.nan, place.xp.float64)

    def in_float64(self) -> "Metric":
        """The same metric with a slower embedding that rounds less, if it has one."""
        return self

    def factors(self, rows: Array) -> Array | None:
        """If `embed` would only multiply each of these float32 rows by a factor, those factors."""
        return None

    def max_distortion(self, n_columns: int) -> Distortion:
        raise NotImplementedError

    def min_distortion(self, n_columns: int) -> Distortion | None:
        """The converse of `max_distortion`, or None if the metric has none.

        Embeddings at most gain * (s - floor) ** root apart have a computed reduced distance of at
        most s. Rows whose reduced distance with themselves exceeds `floor` (zero rows under cosine)
        are exempt.
        """
        return None
