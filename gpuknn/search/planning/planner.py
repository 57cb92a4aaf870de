"""The planner: the plan with the least expected time, judged from a sample of the rows.

Times are nanoseconds on one core. They need only be right to within a factor of about two.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from ...backend import Array, namespace, place_of
from ..engines.base import PRODUCT_NS, Encoding, Plan, ScreeningEngine
from ..job import Job
from ..screening.bound import accumulated, product_error, query_margins
from ..screening.transform import Transform
from .conditioning import blur, choose_transform
from .estimates import SelectivityEstimate, effective_rank, probe_squares, quantiles
from .pca import WHOLE_SHARE, contracting, evened_out, principal_axes
from .quantize import ROOMY_CODE_RANGE, equal_stages, fit_integers, in_stages, roomy_code_scale

# Up to this many columns, boxes on the columns themselves prune well and any format is cheap.
_NARROW = 12
_WIDTHS = (16, 32, 64, 96, 128, 192, 256, 384, 512)
_MIN_ROWS = 128
_MIN_SAMPLE, _MAX_SAMPLE = 64, 2048
_INTEGERS_SAMPLE = 512
# Principal axes are screened in short stages, since the first few rule out most rows.
_AXES_IN_A_STAGE = 32
# A pair that survives a stage takes its vector of rows along, at about this many pairs' cost.
_PAIRS_IN_A_VECTOR = 10
# The first stage is widened while more than this share of the pairs would survive it.
_MOST_PASSING = 0.04
# Rows that vary in this many directions need many axes, and their search stays long even so.
_HIGH_RANK = 64
# Until the tree has been judged, a query is taken to screen at least this share of the rows.
_LEAST_VISITED = 0.5
_MOSTLY_VISITED = 0.6

_PACK_NS = 1.2  # a column of a vector
_AXES_PER_CENTRING = 36  # centring a row takes as long as projecting it on this many axes
_PROJECTED_ROW_NS = 100.0  # what projecting a row costs however short it is
_SPLIT_NS = 10.0  # a row at one level of the tree
_CANDIDATE_NS = 80.0  # keeping track of a candidate, apart from its reduced distance
# The share of the time of a search without pruning that may go to planning, on one thread.
_ESTIMATE_SHARE, _AXES_SHARE = 0.02, 0.045
# More planning gains ever less, so beyond this time it grows only as the square root.
_LONG_SEARCH_NS = 0.2e9
# If the smallest sample would take this share of the screen's time, it seldom gains what it costs.
_MOST_PLANNING = 0.28


class _Screen(NamedTuple):
    """One way to screen, and the rows that it should leave a query to refine."""

    encoding: Encoding
    width: int
    axes: Array | None
    candidates: float
    code_scale: float = 1.0
    stage_width: int = 0
    doublings: tuple[int, ...] = ()
    first_width: int = 0
    passing: Sequence[float] = ()  # the share of pairs that each later stage is needed for


def choose_plan(job: Job, engine: ScreeningEngine) -> Plan:
    few_rows = job.sample(32)
    transform, encodings = choose_transform(job, few_rows), engine.encodings(job.metric)
    plain = _plan(transform, encodings[-1])
    if blur(transform) > 1 and not job.prune:
        return plain  # No screen can tell the rows apart.
    pair_ns = job.n_columns * encodings[0].column_ns + engine.pair_ns
    least_ns = job.n_rows * (job.n_queries * pair_ns + job.n_columns * _PACK_NS)
    if job.n_columns <= _NARROW:
        leaf_rows = engine.leaf_rows(job.n_columns)
        scan_ns = (
            job.n_rows * job.n_queries * (job.n_columns * plain.encoding.column_ns + engine.pair_ns)
        )
        pays = leaf_rows and (
            scan_ns > _tree_ns(job, engine, leaf_rows) if job.prune is None else job.prune
        )
        return replace(plain, leaf_rows=leaf_rows if pays else 0)
    if job.n_rows < _MIN_ROWS or (least_ns < 2e6 and not job.prune):
        return plain
    planning_ns = _MIN_SAMPLE * (12 * job.n_columns + 10_000)
    roomy = [encoding for encoding in encodings if encoding.code_range >= ROOMY_CODE_RANGE]
    screen_ns = job.n_rows * job.n_queries * pair_ns / job.cores
    if roomy and planning_ns > _MOST_PLANNING * screen_ns and not job.prune:
        # Integers this wide suit nearly any rows.
        stage_width = equal_stages(transform.width, roomy[0].stage_width)
        code_scale = roomy_code_scale(roomy[0], transform.centred(few_rows), stage_width)
        return Plan(transform, roomy[0], code_scale, stage_width=stage_width)
    return _Planner(job, transform, engine, least_ns / job.cores).best()


def _plan(transform: Transform, encoding: Encoding) -> Plan:
    return Plan(replace(transform, precise=encoding.name == "float64"), encoding)


def _tree_ns(job: Job, engine: ScreeningEngine, leaf_rows: int) -> float:
    # In array calls, the other threads wait while the rows are split.
    waiting = job.cores if engine.name == "portable" else 0
    return job.n_rows * _SPLIT_NS * (waiting + math.log2(1 + job.n_rows / leaf_rows))


class _Planner:
    def __init__(
        self, job: Job, transform: Transform, engine: ScreeningEngine, least_ns: float
    ) -> None:
        self.job, self.transform, self.engine = job, transform, engine
        self.budget_ns = _AXES_SHARE * min(least_ns, math.sqrt(least_ns * _LONG_SEARCH_NS))
        estimate_ns = min(_ESTIMATE_SHARE * least_ns, self.budget_ns)
        affordable = int(estimate_ns / (40 * job.n_columns + 1000))
        rows = job.sample(min(max(affordable, _MIN_SAMPLE), _MAX_SAMPLE))
        self.sample = transform.centred(rows)
        # Rows of bytes are a quarter as much to fetch.
        refine_ns = engine.refine_ns / (4 if rows.dtype == namespace(rows).uint8 else 1)
        self._candidate_ns = job.n_columns * refine_ns + _CANDIDATE_NS
        self.xp, self.estimate = (
            namespace(self.sample),
            SelectivityEstimate(self.sample, job.n_rows, job.k),
        )

    def best(self) -> Plan:
        job, norm = self.job, self.transform.metric.screen_norm
        axes = self._axes() if norm == 2 else None
        screens = [] if axes is None else list(self._projected_screens(axes))
        column_ns = self.engine.encodings(self.transform.metric)[0].column_ns
        # Stages seldom save two thirds of a scan, so axes that do need no rival.
        if min(map(self._time, screens), default=math.inf) > job.n_terms * column_ns / 3:
            screens[:0] = self._screens(self.sample, self.estimate.squares, None)
        options = [(self._time(screen), screen, None) for screen in screens]
        leaf_rows = self.engine.leaf_rows(job.n_columns) if job.prune is not False else 0
        # A few columns hold too little of a long Manhattan reduced distance to rule any leaf out.
        columns_prune = norm == math.inf or (norm == 1 and (job.n_columns <= 64 or job.prune))
        if leaf_rows and (axes is not None or columns_prune):
            n_tree_coords = 8 if job.n_columns <= 32 else 16
            tree_coords = (
                self._widest_columns(n_tree_coords)
                if axes is None
                else axes[:, : min(n_tree_coords, axes.shape[1])]
            )
            visited = self.estimate.visited(probe_squares(self.sample @ tree_coords), leaf_rows)
            # Where few leaves are skipped, larger ones halve the overhead of visiting them.
            leaf_rows *= 2 if visited > _MOSTLY_VISITED else 1
            pruned = [
                (self._time(screen, visited, leaf_rows), screen, tree_coords) for screen in screens
            ]
            options = pruned if job.prune else options + pruned
        _, screen, tree_axes = min(options, key=lambda option: option[0])
        axes = (
            None
            if screen.axes is None
            else evened_out(screen.axes, screen.stage_width, screen.first_width)
        )
        transform = replace(
            self.transform,
            axes=None if axes is None else contracting(axes),
            tree_axes=None if tree_axes is None else contracting(tree_axes),
        )
        return replace(
            _plan(transform, screen.encoding),
            code_scale=screen.code_scale,
            leaf_rows=0 if tree_axes is None else leaf_rows,
            stage_width=screen.stage_width,
            doublings=screen.doublings,
            first_width=screen.first_width,
        )

    def _axes(self) -> Array | None:
        """As many principal axes as can help and be paid for; None if no direction stands out."""
        job, n_columns = self.job, self.job.n_columns
        encoding, rank = (
            self.engine.encodings(self.transform.metric)[0],
            effective_rank(self.sample),
        )
        budget_ns = self.budget_ns * (2 if rank > _HIGH_RANK else 1)

        def n_sampled(count: int) -> int:
            return min(max(8 * count, 2 * _MIN_ROWS), job.n_rows)

        def is_worth_finding(count: int) -> bool:
            products = 4 * count * PRODUCT_NS / job.threads
            cost = n_columns * (n_sampled(count) * (products + 2) + count**2 / 4)
            can_help = count <= max(min(n_columns, n_sampled(count) / 2), 16)
            projecting_ns = (_AXES_PER_CENTRING + count) * encoding.product_ns
            can_pay = projecting_ns < job.n_queries * encoding.column_ns
            return can_help and can_pay and cost < budget_ns

        count = next(filter(is_worth_finding, (*reversed(_WIDTHS), 8)), 8 if job.prune else 0)
        if not count or (not job.prune and rank > 0.8 * n_columns):
            return None
        # Other rows than the estimate's, which would flatter axes that were fitted to them.
        rows = job.sample(n_sampled(count) + self.sample.shape[0])[-n_sampled(count) :, :]
        count = n_columns if count >= WHOLE_SHARE * n_columns else count
        axes = principal_axes(self.transform.centred(rows), count, job.threads)
        return self.xp.astype(axes, self.sample.dtype)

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
            if width <= axes.shape[1]:
                vectors = rotated[:, :width]
                screens = list(self._screens(vectors, probe_squares(vectors), axes[:, :width]))
                if (time := min(map(self._time, screens))) > best_ns:
                    return
                best_ns = time
                yield from screens

    def _screens(self, vectors: Array, squares: Array, axes: Array | None) -> Iterator[_Screen]:
        """A screen in each encoding, up to the first that is nearly as tight as any can be."""
        estimate, width = self.estimate, vectors.shape[1]
        tightest = estimate.candidates(squares, 0.0, 0.0)
        for encoding in self.engine.encodings(self.transform.metric):
            screen = _Screen(encoding, width, axes, tightest)
            if encoding.code_range:
                screen = self._in_integers(screen, vectors, squares)
            elif encoding.roundoff:
                error = product_error(0.0, estimate.length, width, encoding.roundoff)
                screen = screen._replace(candidates=estimate.candidates(squares, 0.0, error))
            yield screen
            if screen.candidates < 1.2 * tightest:
                return
            # The next is at least twice as slow, and could save no more than this.
            surplus_ns = (screen.candidates - tightest) * self._candidate_ns
            if surplus_ns < _LEAST_VISITED * estimate.n_rows * self._first_stage_ns(screen):
                return

    def _in_integers(self, screen: _Screen, vectors: Array, squares: Array) -> _Screen:
        """`screen` cut into stages, each at the finest scale that its integers can cover."""
        estimate, encoding, width = self.estimate, screen.encoding, screen.width
        most = min(encoding.stage_width, width if screen.axes is None else _AXES_IN_A_STAGE)
        stage_width = equal_stages(width, most)
        vectors = vectors[: min(_INTEGERS_SAMPLE, vectors.shape[0]), :]
        stages = in_stages(vectors, stage_width or width)
        stage_squares, n_merged = probe_squares(stages), 1
        if screen.axes is not None:
            passing = estimate.passing(stage_squares, 0.0)[: encoding.stage_width // most - 1]
            n_merged += sum(share > _MOST_PASSING for share in passing)
            vectors = evened_out(vectors, stage_width, n_merged * stage_width)
            stages = in_stages(vectors, stage_width or width)
        fit = fit_integers(encoding, stages, stage_squares, n_merged)
        unclipped = estimate.candidates(squares, fit.slack, 0.0)
        return screen._replace(
            candidates=unclipped + fit.clipped * estimate.n_rows / 8,
            code_scale=fit.code_scale,
            stage_width=stage_width,
            doublings=fit.doublings,
            first_width=n_merged * stage_width,
            passing=estimate.passing(stage_squares, fit.slack)[n_merged - 1 :],
        )

    @cached_property
    def _blurred(self) -> float:
        """The candidates that a projection's rounding adds, if rows lie far from the centre."""
        estimate, n_columns = self.estimate, self.sample.shape[1]
        margin = query_margins(estimate.length, 4 * accumulated(n_columns, 2.0**-24))
        if margin < 0.01 * float(quantiles(estimate.radii, 0.5)) * estimate.shrink:
            return 0.0
        loose, tight = (estimate.candidates(estimate.squares, slack, 0.0) for slack in (margin, 0))
        return loose - tight

    def _first_stage_ns(self, screen: _Screen) -> float:
        return (screen.first_width or screen.width) * screen.encoding.column_ns

    def _time(self, screen: _Screen, visited: float = 1.0, leaf_rows: int = 0) -> float:
        job, engine = self.job, self.engine
        projected = (0 if screen.axes is None else screen.width) + (16 if leaf_rows else 0)
        product_ns = PRODUCT_NS if screen.axes is None else screen.encoding.product_ns
        projecting = job.n_columns * (_AXES_PER_CENTRING + projected) * product_ns
        projecting += 0 if screen.axes is None else _PROJECTED_ROW_NS
        each_vector = screen.width * _PACK_NS + (projecting if projected else 0)
        stage = (screen.stage_width or screen.width) * screen.encoding.column_ns + engine.pair_ns
        first = self._first_stage_ns(screen) + engine.pair_ns
        n_later = sum(min(1.0, _PAIRS_IN_A_VECTOR * share / visited) for share in screen.passing)
        pair = first + n_later * stage + (engine.pair_ns / 2 if leaf_rows else 0)
        # Rows refined while the limit is still falling: few if the search starts near the query.
        early = job.k * (2 if leaf_rows else math.log(1 + job.n_rows / job.k) / 2)
        is_rounded = projected and screen.encoding.name != "float64"
        refining = (
            screen.candidates + early + (self._blurred if is_rounded else 0)
        ) * self._candidate_ns
        return (
            (_tree_ns(job, engine, leaf_rows) if leaf_rows else 0)
            + (job.n_rows + job.n_queries) * each_vector
            + job.n_queries * (job.n_rows * visited * pair + refining)
        )
