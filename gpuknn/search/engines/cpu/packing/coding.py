"""How a plan's vectors become the 32-bit words that the tiles compare."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from .....backend import Array
from ....screening.bound import residual_margin, usable_code_range
from ...base import Plan
from .. import records
from ..isa import ISA
from ..native.arguments import address
from ..native.library import DENSE
from ..records import INT8, INT8_MAXIMA, INT16, STRIDE
from .projection import Projector, as_float32, project_with_blas


class Coded(NamedTuple):
    packed_codes: Array  # (vectors, code_length)
    residuals: Array  # (vectors,) float32: the squared length of what rounding removed


class Coding:
    """Owns every array that its `records.CODING` and its `fields` point to."""

    def __init__(self, plan: Plan, kind: int, projector: Projector | None) -> None:
        self.plan, self.kind, transform, width = plan, kind, plan.transform, plan.transform.width
        self._norm = 1 if kind == INT8_MAXIMA else 2
        stage_width = min(plan.stage_width or width, width)
        first_width = min(plan.first_width or stage_width, width)
        self._n_stages = plan.n_stages
        self.code_length = self._first_length = self._stage_length = width
        if kind >= INT16:
            per_word = 2 if kind == INT16 else 4
            # The loop over a later stage is unrolled, so the last is padded with zeros.
            padded = width + -width % STRIDE if self._n_stages > 1 else width
            self.code_length = self._n_stages + math.ceil(padded / per_word)
            self._first_length = 1 + math.ceil(first_width / per_word)
            self._stage_length = 1 + math.ceil(stage_width / per_word)
        doublings = np.array(plan.doublings or [0] * self._n_stages, np.int32)
        gains = np.exp2(doublings, dtype=np.float32)
        self._shifts, self._weights = self._norm * doublings, gains**-2
        self._code_scale = np.float32(plan.code_scale) * gains
        self._zeros = np.zeros(width + STRIDE, np.float32)
        self._code_range = usable_code_range(plan.encoding.code_range, first_width)
        self._squared_residuals = [0.0]  # the largest of each block of training rows
        self._record = records.filled(
            records.CODING,
            kind=kind, width=width, code_length=self.code_length, code_range=self._code_range,
            first_width=first_width, first_length=self._first_length,
            stage_width=stage_width, stage_length=self._stage_length,
            query_offset=self._code_range if kind == INT8 and ISA.unsigned_queries else 0,
            residual_weights=address(self._weights),
        )  # fmt: skip
        # Fast path: the quantiser centres and scales float32 rows itself. That is valid if it
        # clips to a narrower range than the transform does.
        self._centring = None
        is_plain = kind >= INT16 and transform.axes is None and transform.centre.dtype == np.float32
        self.project = projector or partial(project_with_blas, transform)
        if is_plain and self._code_range < plan.code_scale * transform.clip:
            origin = np.concatenate([transform.centre, self._zeros[:STRIDE]])
            self._centring = origin, self._code_scale * np.float32(transform.scale)

    def of_vectors(self, vectors: Array, *, are_queries: bool = False) -> Coded:
        if self.kind < INT16:
            return Coded(vectors, np.zeros(len(vectors), np.float32))
        return self._rounded(vectors, None, self._zeros, self._code_scale, are_queries)

    def straight_from(self, rows: Array, *, are_queries: bool = False) -> Coded | None:
        """The packed codes of rows in one pass over them, if their transform and dtype allow that.

        `residual_margin` covers all the rounding on this path, so such queries need no margin.
        """
        if self._centring is None or not (given := as_float32(self.plan.transform, rows)):
            return None
        return self._rounded(*given, *self._centring, are_queries)

    def of_rows(self, rows: Array) -> Coded:
        return self.straight_from(rows) or self.of_vectors(self.project(rows).vectors)

    def _rounded(
        self,
        vectors: Array,
        factors: Array | None,
        origin: Array,
        code_scale: Array,
        are_queries: bool,
    ) -> Coded:
        count = len(vectors)
        packed_codes = np.empty(count * self.code_length + STRIDE, np.int32)
        residuals = np.empty(count, np.float32)
        given = map(address, (self._record, vectors, factors, origin, code_scale))
        DENSE.call(
            "write_codes",
            *given,
            int(are_queries),
            count,
            address(packed_codes),
            address(residuals),
        )
        if not are_queries:
            self._squared_residuals.append(float(residuals.max()))
        return Coded(packed_codes[:-STRIDE].reshape(count, self.code_length), residuals)

    def fields(self) -> dict[str, float]:
        """Its part of a `records.SEGMENT`, once every training row has been encoded."""
        width, largest = self.plan.transform.width, math.sqrt(max(self._squared_residuals))
        return {
            "kind": self.kind,
            "width": width,
            "code_length": self.code_length,
            "n_stages": self._n_stages,
            "first_length": self._first_length,
            "stage_length": self._stage_length,
            "shifts": address(self._shifts),
            "lowest_score": -(2**16) if self.kind >= INT8 and ISA.int8_pairs else -(2**31),
            "code_scale": self.plan.code_scale,
            "residual": largest + 2 * residual_margin(width, self._code_range),
            # The errors of the columns mostly cancel; this is five standard deviations of the rest.
            "usual_error": 2 * (math.sqrt(width) if self._norm == 1 else 1),
            "residual_gain": math.sqrt(width) if self._norm == 1 else 1.0,
        }
