"""The planner: the plan with the least expected time, judged from a sample of the rows.

Times are nanoseconds on one core. They need only be right to within a factor of about two.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..backend.place import Array, namespace, place_of
from .axes import contracting, evened_out, principal_axes
from .bound import product_error, usable_levels
from .engine import Encoding, Engine, Plan
from .forecast import Extent, Forecast, effective_rank, extent, probe_squares
from .frame import Frame, fit_frame
from .metrics import Metric

# Up to this many columns, boxes on the columns themselves prune well and any format is cheap.
_NARROW = 12
_WIDTHS = (16, 32, 64, 96, 128, 192, 256, 384, 512)
_MIN_SAMPLE, _MAX_SAMPLE = 128, 2048

_PRODUCT_NS = 0.022  # a multiply and add in a float32 matrix product
_PACK_NS = 1.2  # a column of a point
_SPLIT_NS = 10.0  # a row at one level of the tree
_CANDIDATE_NS = 80.0  # keeping track of a candidate, apart from its sum
# The share of the time of a search without pruning that may go to planning, on one thread.
_FORECAST_SHARE, _AXES_SHARE = 0.02, 0.024


@dataclass(frozen=True)
class Job:
    sample: Callable[[int], Array]  # up to so many training rows, of which any prefix is fair
    n_rows: int
    n_columns: int
    n_queries: int
    k: int
    prune: bool | None
    threads: int


class _Screen(NamedTuple):
    """One way to screen, and the rows that it should leave a query to refine."""

    encoding: Encoding
    width: int
    axes: Array | None
    steps: float
    candidates: float


def choose_plan(job: Job, metric: Metric, engine: Engine) -> Plan:
    frame = fit_frame(job.sample(32), metric)
    encodings = engine.encodings(metric)
    plain = _plan(frame, encodings[-1])
    pair_ns = job.n_columns * encodings[0].column_ns + engine.pair_ns
    least_ns = job.n_rows * (job.n_queries * pair_ns + job.n_columns * _PACK_NS)
    if job.n_columns <= _NARROW:
        leaf_rows = engine.leaf_rows(job.n_columns)
        pays = leaf_rows and (
            least_ns > _tree_ns(job, leaf_rows) if job.prune is None else job.prune
        )
        return replace(plain, leaf_rows=leaf_rows if pays else 0)
    if job.n_rows < _MIN_SAMPLE or (least_ns < 2e6 and not job.prune):
        return plain
    return _Planner(job, frame, engine, least_ns / job.threads).best()


def _plan(frame: Frame, encoding: Encoding, steps: float = 1.0, leaf_rows: int = 0) -> Plan:
    return Plan(replace(frame, precise=encoding.name == "float64"), encoding, steps, leaf_rows)


def _tree_ns(job: Job, leaf_rows: int) -> float:
    # Most threads wait while the top levels are split.
    return job.n_rows * _SPLIT_NS * (job.threads + math.log2(1 + job.n_rows / leaf_rows))


class _Planner:
    def __init__(self, job: Job, frame: Frame, engine: Engine, least_ns: float) -> None:
        self.job, self.frame, self.engine, self.least_ns = job, frame, engine, least_ns
        affordable = int(_FORECAST_SHARE * least_ns / (40 * job.n_columns + 1000))
        rows = job.sample(min(max(affordable, _MIN_SAMPLE), _MAX_SAMPLE))
        self.sample = frame.centred(rows)
        # Rows of bytes are a quarter as much to fetch.
        self.refine_ns = engine.refine_ns / (3 if rows.dtype == namespace(rows).uint8 else 1)
        self.xp, self.forecast = namespace(self.sample), Forecast(self.sample, job.n_rows, job.k)

    def best(self) -> Plan:
        job, norm = self.job, self.frame.metric.screen_norm
        screens = list(self._screens(self.sample, self.forecast.squares, None))
        axes = self._axes() if norm == 2 else None
        if axes is not None:
            screens += self._projected_screens(axes)
        options = [(self._time(screen), screen, None) for screen in screens]
        leaf_rows = self.engine.leaf_rows(job.n_columns) if job.prune is not False else 0
        # A few columns hold too little of a long Manhattan sum to rule any leaf out.
        columns_prune = norm == math.inf or (norm == 1 and (job.n_columns <= 64 or job.prune))
        if leaf_rows and (axes is not None or columns_prune):
            n_leads = 8 if job.n_columns <= 32 else 16
            leads = (
                self._widest_columns(n_leads)
                if axes is None
                else axes[:, : min(n_leads, axes.shape[1])]
            )
            visited = self.forecast.visited(probe_squares(self.sample @ leads), leaf_rows)
            pruned = [(self._time(screen, visited, leaf_rows), screen, leads) for screen in screens]
            options = pruned if job.prune else options + pruned
        _, screen, lead_axes = min(options, key=lambda option: option[0])
        frame = replace(
            self.frame,
            axes=None if screen.axes is None else contracting(evened_out(screen.axes)),
            lead_axes=None if lead_axes is None else contracting(lead_axes),
        )
        return _plan(frame, screen.encoding, screen.steps, 0 if lead_axes is None else leaf_rows)

    def _axes(self) -> Array | None:
        """As many principal axes as can help and be paid for; None if no direction stands out."""
        job, n_columns = self.job, self.job.n_columns
        rank = effective_rank(self.sample)
        if rank > 0.8 * n_columns and not job.prune:
            return None
        for count in (*reversed(_WIDTHS), 8):
            n_sampled = min(max(8 * count, 2 * _MIN_SAMPLE), job.n_rows)
            cost = n_columns * (n_sampled * (4 * count * _PRODUCT_NS + 2) + count**2 / 4)
            can_help = count <= max(min(n_columns / 2, n_sampled / 2), 16)
            if can_help and (cost < _AXES_SHARE * self.least_ns or (job.prune and count == 8)):
                # Other rows than the forecast's, which would flatter axes that were fitted to them.
                rows = job.sample(n_sampled + self.sample.shape[0])[-n_sampled:, :]
                axes = principal_axes(self.frame.centred(rows), min(count, n_columns))
                return self.xp.astype(axes, self.sample.dtype)
        return None

    def _widest_columns(self, count: int) -> Array:
        """Axes that pick columns: rotations would lengthen vectors in other norms."""
        xp = self.xp
        widest = xp.argsort(-xp.var(self.sample, axis=0))[:count]
        columns = place_of(widest).arange(self.job.n_columns)
        return xp.astype(columns[:, None] == widest, xp.float32)

    def _projected_screens(self, axes: Array) -> Iterator[_Screen]:
        """Screens on ever fewer of the leading axes, until they have grown too loose."""
        rotated, best_ns = self.sample @ axes, math.inf
        for width in reversed(_WIDTHS):
            if width <= min(axes.shape[1], self.job.n_columns / 2):
                points = evened_out(rotated[:, :width])
                screens = list(self._screens(points, probe_squares(points), axes[:, :width]))
                if (time := min(map(self._time, screens))) > best_ns:
                    return
                best_ns = time
                yield from screens

    def _screens(self, points: Array, squares: Array, axes: Array | None) -> Iterator[_Screen]:
        """A screen in each encoding, up to the first that is nearly as tight as any can be."""
        forecast, width = self.forecast, points.shape[1]
        tightest, sizes = forecast.candidates(squares, 0.0, 0.0), None
        for encoding in self.engine.encodings(self.frame.metric):
            steps, candidates = 1.0, tightest
            if encoding.levels:
                sizes = sizes or extent(points, squares)
                steps, clipped = _fit_integers(encoding, sizes, width)
                # Rounding moves each point about sqrt(width / 12) steps; a row's bound is the most.
                slack = (2 * math.sqrt(width / 12) + 0.6) / steps
                candidates = (
                    forecast.candidates(squares, slack, 0.0) + clipped * forecast.n_rows / 8
                )
            elif encoding.roundoff:
                error = product_error(0.0, forecast.length, width, encoding.roundoff)
                candidates = forecast.candidates(squares, 0.0, error)
            yield _Screen(encoding, width, axes, steps, candidates)
            if candidates < 1.2 * tightest:
                return

    def _time(self, screen: _Screen, visited: float = 1.0, leaf_rows: int = 0) -> float:
        job, engine = self.job, self.engine
        projected = (0 if screen.axes is None else screen.width) + (16 if leaf_rows else 0)
        each_point = screen.width * _PACK_NS + projected * job.n_columns * _PRODUCT_NS
        pair = screen.width * screen.encoding.column_ns + engine.pair_ns * (1.5 if leaf_rows else 1)
        # Rows refined while the limit is still falling: few if the search starts near home.
        early = job.k * (2 if leaf_rows else math.log(1 + job.n_rows / job.k) / 2)
        refining = (screen.candidates + early) * (job.n_columns * self.refine_ns + _CANDIDATE_NS)
        return (
            (_tree_ns(job, leaf_rows) if leaf_rows else 0)
            + (job.n_rows + job.n_queries) * each_point
            + job.n_queries * (job.n_rows * visited * pair + refining)
        )


def _fit_integers(encoding: Encoding, sizes: Extent, width: int) -> tuple[float, float]:
    """The steps to a unit, and the share of points that clipping would then move far."""
    levels, n_points = usable_levels(encoding.levels, width), sizes.peaks.shape[0]
    # Wide integers can afford room for the rare large point.
    room = min(max(1.0, levels / 1024), 1.5 * float(sizes.peaks[-1]) / max(sizes.usual_peak, 1e-9))
    steps = min(
        levels / max(room * sizes.usual_peak, 1e-9), encoding.longest / max(sizes.diameter, 1e-9)
    )
    return steps, int(
        namespace(sizes.peaks).count_nonzero(sizes.peaks > 2 * levels / steps)
    ) / n_points
