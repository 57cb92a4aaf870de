"""The map from features to the learned space: a linear map plus one hidden layer."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from ..backend import Array, namespace, ops


class Network(NamedTuple):
    """z = x @ linear + relu(x @ hidden + bias) @ output, where x is the features times `gains`.

    Gradients and the optimiser's moments have the same fields.
    """

    gains: Array  # (features,)
    linear: Array  # (features, components)
    hidden: Array  # (features, units)
    bias: Array  # (units,)
    output: Array  # (units, components)

    @classmethod
    def random(
        cls, n_features: int, n_units: int, n_components: int, rng: np.random.Generator
    ) -> "Network":
        """On the host, for centred features whose mean variance is 1."""

        def normal(n_in: int, n_out: int, length: float) -> Array:
            return rng.standard_normal((n_in, n_out)) * length / max(n_in, 1) ** 0.5

        unit = n_components**-0.5
        return cls(
            np.ones(n_features),
            normal(n_features, n_components, 2 * unit),
            normal(n_features, n_units, 1),
            0.3 * rng.standard_normal(n_units),
            normal(n_units, n_components, unit),
        )

    @classmethod
    def side_by_side(cls, networks: Sequence["Network"]) -> "Network":
        """On the host, one network whose squared distances are the mean of theirs."""
        scale = len(networks) ** -0.5
        return cls(
            np.ones_like(networks[0].gains),
            scale * np.hstack([each.gains[:, None] * each.linear for each in networks]),
            np.hstack([each.gains[:, None] * each.hidden for each in networks]),
            np.hstack([each.bias for each in networks]),
            scale * block_diag(*[each.output for each in networks]),
        )

    def projected(self, axes: Array) -> "Network":
        """The network followed by the linear map `axes`."""
        axes = axes.astype(self.linear.dtype)
        return self._replace(linear=self.linear @ axes, output=self.output @ axes)

    def map(self, function: Callable[..., Array], *others: "Network") -> "Network":
        """`function` of each field, and of the same field of the `others`."""
        return Network(*map(function, self, *others))

    def __call__(self, features: Array) -> Array:
        """(rows, features) -> (rows, components)."""
        scaled = features * self.gains
        units = ops.at_least(scaled @ self.hidden + self.bias, 0.0)
        return scaled @ self.linear + units @ self.output

    def input_gradient(self, features: Array, d_mapped: Array) -> Array:
        """From a gradient in the mapped rows to that in their `features`."""
        is_active = (features * self.gains) @ self.hidden + self.bias > 0
        d_units = namespace(features).where(is_active, d_mapped @ self.output.T, 0.0)
        return (d_mapped @ self.linear.T + d_units @ self.hidden.T) * self.gains

    def forward(
        self, features: Array, dropout: Array
    ) -> tuple[Array, Callable[[Array], "Network"]]:
        """The mapped rows, and a function from a loss's gradient in them to that in the weights.

        `dropout` (rows, units) multiplies the hidden units.
        """
        xp, scaled = namespace(features), features * self.gains
        units = scaled @ self.hidden
        units += self.bias
        slopes = xp.astype(units > 0, units.dtype)
        slopes *= dropout
        units *= slopes

        def backward(d_mapped: Array) -> Network:
            d_units = d_mapped @ self.output.T
            d_units *= slopes
            # These are the gradients in gains * weights, from which both factors' follow.
            d_linear, d_hidden = features.T @ d_mapped, features.T @ d_units
            d_gains = xp.vecdot(d_linear, self.linear) + xp.vecdot(d_hidden, self.hidden)
            d_linear *= self.gains[:, None]
            d_hidden *= self.gains[:, None]
            return Network(d_gains, d_linear, d_hidden, xp.sum(d_units, axis=0), units.T @ d_mapped)

        return scaled @ self.linear + units @ self.output, backward
