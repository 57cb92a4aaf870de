"""How a plan's points become the 32-bit words that the tiles compare."""

import math
from typing import NamedTuple

import numpy as np

from .....backend import Array
from ....screening.bound import residual_margin, usable_levels
from ....screening.transform import LARGEST_COORDINATE
from ...base import Plan
from .. import records
from ..isa import ISA
from ..native.arguments import address
from ..native.library import DENSE
from ..records import INT8, INT8_MAXIMA, INT16, STRIDE


class Coded(NamedTuple):
    words: Array  # (points, n_words)
    residuals: Array  # (points,) float32: the squared length of what rounding removed


class Coding:
    """Owns every array that its `records.CODING` and its `fields` point to."""

    def __init__(self, plan: Plan, kind: int) -> None:
        self.plan, self.kind, frame, width = plan, kind, plan.frame, plan.frame.width
        self._norm = 1 if kind == INT8_MAXIMA else 2
        stage_width = min(plan.stage_width or width, width)
        self._n_stages = math.ceil(width / stage_width)
        self.n_words = self._stage_words = width
        if kind >= INT16:
            per_word = 2 if kind == INT16 else 4
            self.n_words = self._n_stages + math.ceil(width / per_word)
            self._stage_words = 1 + math.ceil(stage_width / per_word)
        doublings = np.array(plan.doublings or [0] * self._n_stages, np.int32)
        gains = np.exp2(doublings, dtype=np.float32)
        self._shifts, self._weights = self._norm * doublings, gains**-2
        self._steps = np.float32(plan.steps) * gains
        self._zeros = np.zeros(width + STRIDE, np.float32)
        self._levels = usable_levels(plan.encoding.levels, stage_width)
        self._squared_residuals = [0.0]  # the largest of each block of training rows
        self._record = records.filled(
            records.CODING,
            kind=kind, width=width, n_words=self.n_words, levels=self._levels,
            stage_width=stage_width, stage_words=self._stage_words,
            query_offset=self._levels if kind == INT8 and ISA.unsigned_queries else 0,
            residual_weights=address(self._weights),
        )  # fmt: skip
        # Rounding can centre and scale float32 values too, if it clips them before the frame would.
        self._centring = None
        is_plain = kind >= INT16 and frame.axes is None and frame.centre.dtype == np.float32
        if is_plain and self._levels < plan.steps * LARGEST_COORDINATE:
            origin = np.concatenate([frame.centre, self._zeros[:STRIDE]])
            self._centring = origin, self._steps * np.float32(frame.scale)

    def of_points(self, points: Array, *, are_queries: bool = False) -> Coded:
        if self.kind < INT16:
            return Coded(points, np.zeros(len(points), np.float32))
        return self._rounded(points, None, self._zeros, self._steps, are_queries)

    def straight_from(self, rows: Array, *, are_queries: bool = False) -> Coded | None:
        """The words of rows in one pass over them, if their frame and dtype allow that.

        `residual_margin` covers all the rounding on this way, so such queries need no margin.
        """
        if self._centring is None or rows.dtype == np.float64:
            return None
        metric, rows = self.plan.frame.metric, rows.astype(np.float32, copy=False)
        if (factors := metric.factors(rows)) is None:
            rows = metric.embed(rows)
        if rows.dtype != np.float32:
            return None
        return self._rounded(np.ascontiguousarray(rows), factors, *self._centring, are_queries)

    def of_rows(self, rows: Array) -> Coded:
        frame = self.plan.frame
        return self.straight_from(rows) or self.of_points(frame.points(frame.centred(rows)))

    def _rounded(
        self, points: Array, factors: Array | None, origin: Array, steps: Array, are_queries: bool
    ) -> Coded:
        count = len(points)
        words = np.empty(count * self.n_words + STRIDE, np.int32)
        residuals = np.empty(count, np.float32)
        given = map(address, (self._record, points, factors, origin, steps))
        DENSE.call(
            "write_points", *given, int(are_queries), count, address(words), address(residuals)
        )
        if not are_queries:
            self._squared_residuals.append(float(residuals.max()))
        return Coded(words[:-STRIDE].reshape(count, self.n_words), residuals)

    def fields(self) -> dict[str, float]:
        """Its part of a `records.PIECE`, once every training row has been turned to words."""
        width, largest = self.plan.frame.width, math.sqrt(max(self._squared_residuals))
        return {
            "kind": self.kind,
            "width": width,
            "n_words": self.n_words,
            "n_stages": self._n_stages,
            "stage_words": self._stage_words,
            "shifts": address(self._shifts),
            "lowest_score": -(2**16) if self.kind >= INT8 and ISA.int8_pairs else -(2**31),
            "steps": self.plan.steps,
            "residual": largest + 2 * residual_margin(width, self._levels),
            # The errors of the columns mostly cancel; this is five standard deviations of the rest.
            "usual_error": 2 * (math.sqrt(width) if self._norm == 1 else 1),
            "residual_gain": math.sqrt(width) if self._norm == 1 else 1.0,
        }
