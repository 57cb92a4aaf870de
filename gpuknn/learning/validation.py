"""Scoring a distance on rows that it was not trained on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..backend import Array, spans, to_numpy
from . import loss
from .sampling import LabeledRows, rows_within_budget

_MOST_VOTERS = 2048
_BLOCK_ROWS = 128
#: Higher than the floor in training, so that a few hopeless rows do not decide.
_FLOOR = 0.01


@dataclass(frozen=True)
class Validation:
    data: LabeledRows
    queries: Array  # row numbers
    voters: Array

    @classmethod
    def of(
        cls, train: LabeledRows, held: Array, width: int, rng: np.random.Generator
    ) -> "Validation":
        """For points of up to `width` values. However many the classes, each query's has voters."""
        most = rows_within_budget(_MOST_VOTERS, 64 * width)
        queries = train.only(held).sample(most, rng)
        return cls(
            train, queries, np.union1d(train.sample(most, rng), train.classmates(queries, rng))
        )

    def losses(self, points_of: Callable[[Array], Array], temperatures: Sequence[float]) -> Array:
        """Each query's loss, at the best of `temperatures`. `points_of` takes row numbers."""
        found = np.empty((len(temperatures), len(self.queries)))
        xp, size = self.data.place.xp, rows_within_budget(_BLOCK_ROWS, 64 * len(self.voters))
        voters = xp.concat([points_of(self.voters[b]) for b in spans(len(self.voters), size)])
        codes = self.data.labels(self.voters)
        for block in spans(len(self.queries), size):
            ids = self.queries[block]
            lengths = loss.distances(points_of(ids), voters)
            is_classmate = xp.astype(self.data.labels(ids)[:, None] == codes, xp.float32)
            for at, temperature in enumerate(temperatures):
                losses = loss.row_losses(lengths / temperature, is_classmate, _FLOOR)
                found[at, block] = to_numpy(losses)
        return found[found.sum(axis=1).argmin()]

    def losses_of_guessing(self) -> Array:
        """Each query's loss if all voters count alike."""
        codes = self.data.codes
        shares = np.bincount(codes[self.voters], minlength=self.data.n_classes) / len(self.voters)
        return -np.log(shares[codes[self.queries]] + _FLOOR)
