"""All distances between two sets of rows: from matrix products, and directly where those cancel."""

from ...backend import Array, memory_share, namespace, ops, run_tasks, scratch_bytes, spans
from ...inputs import row_length, stored
from ...metrics import SMALLEST_RDIST, Metric, widened
from ..engines.brute import pair_rdist, tile_rdist
from ..index import Index
from ..screening.bound import accumulated
from ..screening.transform import learn_transform

#: An entry is computed directly if its error bound exceeds this share of its value.
TOLERANCE = 1e-10
_HOST_TILE = (512, 1024)


class _Squares:
    """Squared Euclidean distances as one product: (-2a, |a|^2, 1) . (b, 1, |b|^2)."""

    def __init__(self, sample: Array, metric: Metric) -> None:
        self.centre = widened(learn_transform(sample, metric).centre)

    def _parts(self, rows: Array) -> tuple[Array, Array, Array]:
        xp, moved = namespace(rows), widened(rows) - self.centre
        squares = xp.vecdot(moved, moved)[:, None]
        return moved, squares, xp.ones_like(squares)

    def left(self, rows: Array) -> tuple[Array, Array]:
        """The left factor, and for each row the value below which an entry is in doubt."""
        moved, squares, ones = self._parts(rows)
        # The error is at most e (|a| + |b|)^2 <= e (8 |a|^2 + 2 D), as |b| <= |a| + sqrt(D).
        error = 2 * accumulated(rows.shape[1], 2.0**-53)
        doubt = (8 * error * squares + SMALLEST_RDIST) / max(TOLERANCE - 2 * error, 1e-30)
        return namespace(rows).concat([-2.0 * moved, squares, ones], axis=1), doubt

    def right(self, rows: Array) -> Array:
        moved, squares, ones = self._parts(rows)
        return namespace(rows).concat([moved, ones, squares], axis=1)


class _Cosines:
    """Cosine distances as one product of unit rows: (-a, 1) . (b, 1)."""

    def __init__(self, metric: Metric) -> None:
        self.metric = metric

    def _with_ones(self, units: Array) -> Array:
        xp = namespace(units)
        return xp.concat([units, xp.ones_like(units[:, :1])], axis=1)

    def left(self, rows: Array) -> tuple[Array, Array]:
        doubt = 4 * accumulated(rows.shape[1], 2.0**-53) / TOLERANCE
        units = self.metric.embed(widened(rows))
        return self._with_ones(-units), namespace(units).full_like(units[:, :1], doubt)

    def right(self, rows: Array) -> Array:
        return self._with_ones(self.metric.embed(widened(rows)))


def _product_form(index: Index) -> _Squares | _Cosines | None:
    metric = index.metric
    if metric.product_form == "squares":
        sample = index.take(ops.scattered_order(index.place, index.n_rows, 64))
        return _Squares(sample, metric)
    return _Cosines(metric) if metric.product_form == "cosines" else None


def _from_products(
    form: _Squares | _Cosines, metric: Metric, a: Array, b: Array, right: Array
) -> Array:
    left, doubt = form.left(a)
    xp, rdist = namespace(a), left @ right.T
    if xp.any(xp.min(rdist, axis=1, keepdims=True) < doubt):
        flat, unsure = xp.reshape(rdist, (-1,)), ops.flatnonzero(rdist < doubt)
        ops.put(flat, unsure, pair_rdist(metric, a, unsure // b.shape[0], b, unsure % b.shape[0]))
        rdist = xp.reshape(flat, rdist.shape)
    return rdist


def all_distances(index: Index, queries: Array) -> Array:
    """The float64 distance from each checked query to each indexed row."""
    place, metric, threads = index.place, index.metric, index.threads
    threads = threads if metric.is_thread_safe else 1
    is_dense = all(hasattr(array, "device") for array in (index.rows, queries))
    form = _product_form(index) if is_dense else None
    result = place.empty((queries.shape[0], index.n_rows), place.xp.float64)
    # A quarter each for the two factors, the tile, and the entries that are computed directly.
    budget = scratch_bytes() // (4 * threads)
    most_rows = max(1, budget // (32 * (row_length(index.rows) + 2)))
    height, width = (queries.shape[0], index.n_rows) if place.is_cuda else _HOST_TILE
    width = min(width, index.n_rows, most_rows, budget // 64)
    height = min(height, most_rows, budget // (64 * width))
    for columns in spans(index.n_rows, width):
        b = stored(index.rows[columns, :], place)
        right = form.right(b) if form else None

        def fill(rows: slice, columns: slice = columns, b: Array = b, right: Array = right) -> None:
            a = stored(queries[rows, :], place)
            with memory_share(0.25):
                rdist = (
                    _from_products(form, metric, a, b, right) if form else tile_rdist(metric, a, b)
                )
            result[rows, columns] = metric.to_distances(rdist)

        run_tasks(fill, spans(queries.shape[0], height) if queries.shape[0] else [], threads)
    return result
