"""How a plan's points become the 32-bit words that the tiles compare."""

import math

import numpy as np

from ...backend.place import Array
from ..bound import residual_margin, usable_levels
from ..engine import Plan
from . import records
from .isa import ISA
from .pack import STRIDE, WRITE_POINT, write_points
from .pointers import address
from .records import INT8, INT8_MAXIMA, INT16


class Coding:
    """Owns every array that its `records.CODING` and its `fields` point to."""

    def __init__(self, plan: Plan, kind: int) -> None:
        self.plan, self.kind, width = plan, kind, plan.frame.width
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
            write_point=WRITE_POINT.address, kind=kind, width=width, n_words=self.n_words,
            stage_width=stage_width, stage_words=self._stage_words, levels=self._levels,
            query_offset=self._levels if kind == INT8 and ISA.unsigned_queries else 0,
            query_steps=address(self._steps), zeros=address(self._zeros),
            residual_weights=address(self._weights),
        )  # fmt: skip

    def of_points(self, points: Array) -> Array:
        """The words of training points: (points, n_words)."""
        return points if self.kind < INT16 else self._rounded(points, self._zeros, self._steps)

    def of_rows(self, rows: Array) -> Array:
        """The words of training rows."""
        frame = self.plan.frame
        if self.kind >= INT16 and frame.axes is None and frame.centre.dtype == np.float32:
            # Rounding centres float32 values at no cost, which saves three passes over them.
            embedded = frame.metric.embed(rows)
            if embedded.dtype != np.float64:
                origin = np.concatenate([frame.centre, self._zeros[:STRIDE]])
                steps = self._steps * np.float32(frame.scale)
                return self._rounded(np.ascontiguousarray(embedded, np.float32), origin, steps)
        return self.of_points(frame.points(frame.centred(rows)))

    def _rounded(self, points: Array, origin: Array, steps: Array) -> Array:
        count = len(points)
        words = np.empty(count * self.n_words + STRIDE, np.int32)
        given = address(self._record), address(points), address(origin), address(steps)
        self._squared_residuals.append(write_points(*given, count, address(words)))
        return words[:-STRIDE].reshape(count, self.n_words)

    def fields(self) -> dict[str, float]:
        """Its part of a `records.PIECE`, once every training row has been turned to words."""
        width, largest = self.plan.frame.width, math.sqrt(max(self._squared_residuals))
        return {
            "coding": address(self._record),
            "kind": self.kind,
            "width": width,
            "n_words": self.n_words,
            "n_stages": self._n_stages,
            "stage_words": self._stage_words,
            "shifts": address(self._shifts),
            "lowest_score": -(2**16) if self.kind >= INT8 and ISA.int8_pairs else -(2**31),
            "steps": self.plan.steps,
            "residual": largest + 2 * residual_margin(width, self._levels),
            "residual_gain": math.sqrt(width) if self._norm == 1 else 1.0,
        }
