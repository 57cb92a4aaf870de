"""One-sided Shampoo (Gupta et al. 2018) for the matrices, and Adam for the vectors.

Both divide the momentum by the root of the gradient's second moment. For a matrix that moment is
the Gram matrix of its shorter side, so that correlated features and units are learned as fast as
independent ones.
"""

from dataclasses import dataclass

from ..backend import Array, namespace, ops
from .network import Network

_MOMENTUM = 0.9
_SQUARES_MOMENTUM = 0.95
#: Decay of the gains, beside that of the weights which they scale, silences irrelevant features.
_VECTOR_DECAY_SHARE = 0.25
_VECTOR_RATE = 2.0
#: The root mean square of a matrix's update, for a rate of 1.
_UPDATE_SIZE = 0.15
#: Added to the eigenvalues, as a share of their mean.
_DAMPING = 0.001
_STEPS_PER_ROOT = 12
_TINY = 1e-20


def _is_tall(matrix: Array) -> bool:
    return matrix.shape[0] > matrix.shape[1]


def _squared(gradient: Array) -> Array:
    if gradient.ndim == 1:
        return gradient * gradient
    return gradient.T @ gradient if _is_tall(gradient) else gradient @ gradient.T


def _inverse_root(squares: Array) -> Array:
    """A Gram matrix's damped inverse square root, up to a factor. A vector stays as it is."""
    if squares.ndim == 1 or not squares.shape[0]:
        return squares
    xp = namespace(squares)
    values, vectors = xp.linalg.eigh(squares / (xp.max(squares) + _TINY))
    values = ops.at_least(values, 0.0) / (xp.mean(values) + _TINY) + _DAMPING
    return (vectors / xp.sqrt(values)) @ vectors.T


def _blend(old: Array, new: Array, share: float) -> Array:
    blended = new - old
    blended *= share
    blended += old
    return blended


@dataclass(frozen=True)
class Optimizer:
    """The state after `n_steps`. It is immutable, so that any earlier one is a checkpoint."""

    network: Network
    average: Network  # over about the last tenth of the steps
    momentum: Network
    squares: Network
    inverse_roots: Network  # of the `squares` of a few steps ago
    n_steps: int = 0

    @classmethod
    def start(cls, network: Network) -> "Optimizer":
        zeros = network.map(namespace(network.gains).zeros_like)
        squares = zeros.map(_squared)
        return cls(network, network, zeros, squares, squares)

    def step(self, gradient: Network, rate: float, decay: float) -> "Optimizer":
        xp, count = namespace(gradient.gains), self.n_steps + 1

        def moved(weights: Array, mean: Array, squares: Array, inverse_root: Array) -> Array:
            if weights.ndim == 1:
                spread = xp.sqrt(squares / (1 - _SQUARES_MOMENTUM**count)) + 1e-8
                update = _VECTOR_RATE / (1 - _MOMENTUM**count) * mean / spread
                return weights - rate * (update + _VECTOR_DECAY_SHARE * decay * weights)
            update = mean @ inverse_root if _is_tall(mean) else inverse_root @ mean
            length = xp.sqrt(xp.sum(xp.vecdot(update, update))) + _TINY
            update *= -rate * _UPDATE_SIZE * (mean.shape[0] * mean.shape[1]) ** 0.5 / length
            update += (1 - rate * decay) * weights
            return update

        momentum = self.momentum.map(lambda old, new: _blend(old, new, 1 - _MOMENTUM), gradient)
        squares = self.squares.map(
            lambda old, new: _blend(old, _squared(new), 1 - _SQUARES_MOMENTUM), gradient
        )
        is_stale = count in (1, 4) or count % _STEPS_PER_ROOT == 0
        roots = squares.map(_inverse_root) if is_stale else self.inverse_roots
        network = self.network.map(moved, momentum, squares, roots)
        average = self.average.map(lambda old, new: _blend(old, new, 10 / (9 + count)), network)
        return Optimizer(network, average, momentum, squares, roots, count)
