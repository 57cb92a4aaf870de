"""How much each neighbour counts, from the ascending (queries, k) distances."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

from ..backend import Array, namespace, ops, place_of, to_numpy

# Below this, a sum of reciprocals could overflow; such a distance counts as an exact match.
_EXACT_MATCH = 1e-290
# With no temperature given, softmax weights fall by a factor of e over this share of d_k.
_SOFTNESS = 1 / 8


def _inverse_distance(distances: Array, _temperature: float | None) -> Array:
    xp, is_exact = namespace(distances), distances < _EXACT_MATCH
    inverses = 1.0 / ops.at_least(distances, _EXACT_MATCH)
    return xp.where(is_exact[:, :1], xp.astype(is_exact, xp.float64), inverses)


def _dudani(distances: Array, _temperature: float | None) -> Array:
    xp, farthest = namespace(distances), distances[:, -1:]
    span = farthest - distances[:, :1]
    return xp.where(span > 0, (farthest - distances) / xp.where(span > 0, span, 1.0), 1.0)


def _softmax(distances: Array, temperature: float | None) -> Array:
    xp, gaps = namespace(distances), distances[:, :1] - distances
    if temperature is not None:
        return xp.exp(gaps / temperature)
    # A user's metric may give negative distances, whose spread then serves.
    scales = xp.maximum(distances[:, -1:], -gaps[:, -1:])
    return xp.exp(gaps / xp.where(scales > 0, scales, 1.0) / _SOFTNESS)


WEIGHTINGS: dict[str, Callable[[Array, float | None], Array] | None] = {
    "uniform": None,
    "distance": _inverse_distance,
    "dudani": _dudani,
    "softmax": _softmax,
}


@dataclass(frozen=True)
class Weighting:
    """A rule from `WEIGHTINGS`, or a user's function of the distances."""

    rule: str | Callable[[Array], Array] | None = "uniform"
    temperature: float | None = None  # None follows each query's last distance

    def __post_init__(self) -> None:
        is_named = isinstance(self.rule, str) and self.rule in WEIGHTINGS
        if not (is_named or self.rule is None or callable(self.rule)):
            raise ValueError(
                f"weights must be one of {list(WEIGHTINGS)} or a callable; got {self.rule!r}."
            )
        temperature = self.temperature
        if temperature is not None and not (isinstance(temperature, Real) and temperature > 0):
            raise ValueError(f"temperature must be None or a number above 0; got {temperature!r}.")

    @property
    def is_uniform(self) -> bool:
        return self.rule is None or self.rule == "uniform"

    @property
    def depends_on_k(self) -> bool:
        """Whether a neighbour's weight can change when more neighbours follow it."""
        follows_last = self.rule == "softmax" and self.temperature is None
        return follows_last or self.rule == "dudani" or callable(self.rule)

    def __call__(self, distances: Array) -> Array | None:
        """The float64 weights, or None if they are all 1."""
        if callable(self.rule):
            return _checked(self.rule(distances), distances)
        rule = WEIGHTINGS[self.rule or "uniform"]
        return (
            None if rule is None else rule(distances, self.temperature and float(self.temperature))
        )

    def of_voters(self, distances: Array, is_voter: Array) -> Array:
        """The weights of each query's leading neighbours that `is_voter` marks, and then zeros."""
        place = place_of(distances)
        xp = place.xp
        if self.is_uniform:
            return xp.astype(is_voter, xp.float64)
        if not callable(self.rule):
            # Repeating the farthest voter leaves the named rules' weights as they are.
            distances = xp.where(is_voter, distances, 0.0)
            distances = xp.where(is_voter, distances, xp.max(distances, axis=1, keepdims=True))
            return xp.where(is_voter, self(distances), 0.0)
        # A user's function must see voters only, so queries go to it by their number of voters.
        weights, counts = (
            place.zeros(is_voter.shape, xp.float64),
            xp.count_nonzero(is_voter, axis=1),
        )
        for count in set(to_numpy(counts).tolist()) - {0}:
            some = ops.flatnonzero(counts == count)
            part = place.zeros((some.shape[0], weights.shape[1]), xp.float64)
            part[:, :count] = self(ops.take(distances, some)[:, :count])
            ops.put(weights, some, part)
        return weights


def _checked(weights: Array, distances: Array) -> Array:
    place = place_of(distances)
    xp, weights = place.xp, place.put(weights)
    if weights.shape != distances.shape:
        raise ValueError(
            f"The weights function must return the shape it is given, {tuple(distances.shape)}; "
            f"got {tuple(weights.shape)}."
        )
    weights = xp.astype(weights, xp.float64)
    if not xp.all(weights >= 0):
        raise ValueError("The weights function returned a negative weight or NaN.")
    if not xp.all(xp.any(weights > 0, axis=1)):
        raise ValueError(
            "All neighbors of some sample is getting zero weights from the weights function. "
            "Make it positive for at least one neighbour."
        )
    # As with 1 / d at an exact match, infinite weights alone count.
    is_infinite = xp.isinf(weights)
    has_infinite = xp.any(is_infinite, axis=1, keepdims=True)
    return xp.where(has_infinite, xp.astype(is_infinite, xp.float64), weights)
