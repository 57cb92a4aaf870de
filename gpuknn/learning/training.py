"""Training: descend until the validation rows stop improving, then cool down on all the rows."""

import math
from collections.abc import Callable

import numpy as np

from ..backend import Array, raise_if_stopped
from . import loss
from .inputs import Inputs
from .network import Network
from .optimizer import Optimizer
from .sampling import LabeledRows, rows_within_budget
from .validation import Validation

#: Few rows are overfitted within a few steps, so they start more slowly.
_RATE_PER_ROW, _RATE_RANGE = 4e-6, (0.008, 0.02)
_WARM_UP_STEPS = 8
_STEPS_PER_ROOT_ROW = 3.75
#: With more features than this, steps are dearer and noisier: fewer are taken, at a lower rate.
_NARROW_FEATURES = 256
_LEAST_STEPS = 0.6
_FIRST_CHECK = 10
_CHECK_GROWTH = 1 / 3
#: Training stops after so many worse checks, not counting those in the first share of the steps.
_PATIENCE, _PATIENT_SHARE = 2, 0.25
#: A loss within this share of the least is no worse. Later weights then tend to do better.
_TOLERANCE = 0.02
_TEMPERATURES = (1.0, 2.0)
_COOLING_SHARE = 0.6
LEAST_COOLING = 15
_BATCH_ROWS = (512, 1024)
#: Weight decay and dropout are strongest for few rows, and weaken as rows are added.
_DECAY_ROWS, _DECAY_RANGE = 6000, (0.15, 2.0)
_DROPOUT_ROWS, _MOST_DROPOUT = 1200, 0.3
#: A wide layer needs some dropout however many the rows.
_DROPOUT_PER_UNIT = 1 / 4000
#: Noise in the inputs helps only where other columns can make up for it. This is its variance.
_NOISE_PER_COLUMN, _MOST_NOISE = 1 / 400, 0.16


class Trainer:
    """Takes optimiser steps on random batches, and reports each to `advance`."""

    def __init__(
        self,
        inputs: Inputs,
        data: LabeledRows,
        n_units: int,
        rng: np.random.Generator,
        advance: Callable[[int], None],
    ) -> None:
        self.inputs, self.rng, self.advance = inputs, rng, advance
        self.n_units, self.n_steps = n_units, 0
        n_rows, n_features = len(data), inputs.features.width
        narrowness = min(_NARROW_FEATURES / n_features, 1)
        self.most_steps = round(
            _STEPS_PER_ROOT_ROW * math.sqrt(n_rows) * max(narrowness, _LEAST_STEPS)
        )
        wanted = min(2 * n_rows, int(np.clip(2 * n_features, *_BATCH_ROWS)))
        size = self.batch_rows = rows_within_budget(wanted, 64 * (n_features + n_units + wanted))
        self.rate = float(np.clip(_RATE_PER_ROW * n_rows, *_RATE_RANGE))
        self.rate *= math.sqrt(narrowness)
        self.decay = float(np.clip(_DECAY_ROWS / n_rows, *_DECAY_RANGE))

        # Drawing these anew would cost more than the step. Each takes a random window instead.
        dropout = min(max(_DROPOUT_ROWS / n_rows, _DROPOUT_PER_UNIT * n_units), _MOST_DROPOUT)
        is_kept = rng.random((2 * size, n_units), np.float32) >= dropout
        self.unit_masks = data.place.put(is_kept / np.float32(1 - dropout))
        spread = math.sqrt(min(_NOISE_PER_COLUMN * data.rows.shape[1], _MOST_NOISE))
        self.noise = data.place.put(
            spread * rng.standard_normal((2 * size, n_features), np.float32)
        )
        self.diagonal = data.place.put(loss.EXCLUDED * np.eye(size, dtype=np.float32))

    def _exclusions(self, data: LabeledRows, ids: Array) -> Array:
        if data.groups is None:
            return self.diagonal[: len(ids), : len(ids)]
        xp, groups = data.place.xp, data.place.put(data.groups[ids])
        return loss.EXCLUDED * xp.astype(groups[:, None] == groups, xp.float32)

    def _step(self, state: Optimizer, data: LabeledRows, rate: float) -> Optimizer:
        raise_if_stopped()
        ids, first = data.batch(self.batch_rows, self.rng), int(self.rng.integers(self.batch_rows))
        window = slice(first, first + len(ids))
        inputs = self.inputs(data, ids)
        inputs += self.noise[window, :]
        mapped, backward = state.network.forward(inputs, self.unit_masks[window, :])
        gradient = backward(loss.gradient(mapped, data.labels(ids), self._exclusions(data, ids)))
        self.n_steps += 1
        self.advance(1)
        return state.step(gradient, rate * min(1, (state.n_steps + 1) / _WARM_UP_STEPS), self.decay)

    def descend(
        self, n_components: int, data: LabeledRows, validation: Validation, n_steps: int | None
    ) -> tuple[Optimizer, Array]:
        """From a new network, the last checkpoint that validates well, and its losses."""
        start = Network.random(self.inputs.features.width, self.n_units, n_components, self.rng)
        start = start.map(lambda weights: data.place.put(weights.astype(np.float32)))
        state = best = Optimizer.start(start)
        best_losses, least, n_worse = np.array([np.inf]), np.inf, 0
        n_steps = n_steps or self.most_steps

        def points_of(ids: Array) -> Array:
            return state.average(self.inputs(data, ids))

        while state.n_steps < n_steps and n_worse < _PATIENCE:
            until_check = max(_FIRST_CHECK, int(state.n_steps * _CHECK_GROWTH))
            for _ in range(min(until_check, n_steps - state.n_steps)):
                state = self._step(state, data, self.rate)
            # The vote's temperature is tuned later, so overconfidence alone does not count.
            losses = validation.losses(points_of, _TEMPERATURES)
            least = min(least, losses.mean())
            # A perfect vote's loss is just below zero.
            if losses.mean() <= least + abs(least) * _TOLERANCE:
                best, best_losses, n_worse = state, losses, 0
            elif state.n_steps >= n_steps * _PATIENT_SHARE:
                n_worse += 1
        return best, best_losses

    def cool_down(self, state: Optimizer, data: LabeledRows) -> Optimizer:
        """More steps, at a rate that falls to zero."""
        n_steps = max(LEAST_COOLING, round(state.n_steps * _COOLING_SHARE))
        for step in range(n_steps):
            state = self._step(state, data, self.rate * (1 - step / n_steps))
        return state
