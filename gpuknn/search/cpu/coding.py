"""How a plan's points become words: the constants that `pack` writes by and `tiles` reads by."""

import math

import numpy as np

from ..bound import residual_margin, usable_levels
from ..engine import Plan
from .isa import ISA
from .pack import WRITE_POINT
from .pointers import address
from .records import INT8, INT8_MAXIMA, INT16


class Coding:
    """Owns the arrays that its `fields` point to."""

    def __init__(self, plan: Plan, kind: int) -> None:
        self.plan, self.kind, width = plan, kind, plan.frame.width
        self.norm = 1 if kind == INT8_MAXIMA else 2
        self.stage_width = min(plan.stage_width or width, width)
        self.n_stages = math.ceil(width / self.stage_width)
        self.n_words = self.stage_words = width
        if kind >= INT16:
            per_word = 2 if kind == INT16 else 4
            self.n_words = self.n_stages + math.ceil(width / per_word)
            self.stage_words = 1 + math.ceil(self.stage_width / per_word)
        doublings = np.array(plan.doublings or [0] * self.n_stages, np.int32)
        self._shifts, self._gains = self.norm * doublings, np.exp2(doublings, dtype=np.float32)
        self._query_steps, self._residual_weights = self.stage_steps(1.0), self._gains**-2

    def stage_steps(self, scale: float) -> np.ndarray:
        """What each stage's columns are multiplied by, if the frame has yet to apply `scale`."""
        return np.float32(scale * self.plan.steps) * self._gains

    def fields(self) -> dict[str, float]:
        """Its part of a `records.PIECE`. The rows' largest residual is yet to be added."""
        kind, width = self.kind, self.plan.frame.width
        levels = usable_levels(self.plan.encoding.levels, self.stage_width)
        return {
            "kind": kind,
            "width": width,
            "n_words": self.n_words,
            "n_stages": self.n_stages,
            "stage_width": self.stage_width,
            "stage_words": self.stage_words,
            "shifts": address(self._shifts),
            "lowest_score": -(2**16) if kind >= INT8 and ISA.int8_pairs else -(2**31),
            "write_point": WRITE_POINT.address,
            "query_offset": levels if kind == INT8 and ISA.unsigned_queries else 0,
            "query_steps": address(self._query_steps),
            "steps": self.plan.steps,
            "levels": levels,
            "residual": 2 * residual_margin(width, levels),
            "residual_weights": address(self._residual_weights),
            "residual_gain": math.sqrt(width) if self.norm == 1 else 1.0,
        }
