"""The result of training: a map from coded rows to the space in which they are searched."""

from dataclasses import dataclass

import numpy as np

from ..backend import Array, Place, block_rows, fill_blocks, progress, spans
from ..inputs import stored
from .features import FeatureMap
from .network import Network


@dataclass(frozen=True, eq=False)
class Mapping:
    """All its arrays are on the host. Without a network, it gives the plain distance."""

    features: FeatureMap
    network: Network | None
    projection: Array | None  # (encoder's width, components), if plain points must change width
    importances: Array  # (columns,)
    n_steps: int

    @property
    def width(self) -> int:
        if self.network is not None:
            return self.network.linear.shape[1]
        return self.features.encoder.width if self.projection is None else self.projection.shape[1]

    def __call__(self, rows: Array, place: Place, threads: int = 1) -> Array:
        """(rows, width) float32 in `place`.

        The sums are in float64, so that rounding all but hides the order in which BLAS adds, and
        equal rows get equal points in any batch.
        """
        xp, features = place.xp, self.features

        def widened(weights: Array) -> Array:
            return place.put(weights.astype(np.float64))

        network = None if self.network is None else self.network.map(widened)
        projection = None if self.projection is None else widened(self.projection)
        n_units = 0 if network is None else network.bias.shape[0]
        row_bytes = 8 * (rows.shape[1] + 5 * features.width + 3 * n_units + 3 * self.width)

        def mapped(block: slice) -> Array:
            part = stored(rows[block, :], place)
            if network is not None:
                points = network(features(part, xp.float64))
            else:
                points = features.plain(part, xp.float64)
                points = points if projection is None else points @ projection
            advance(part.shape[0])
            return xp.astype(points, xp.float32)

        blocks = spans(rows.shape[0], block_rows(place, row_bytes, threads, caches=4))
        with place.active(), progress("Mapping rows", rows.shape[0]) as advance:
            return fill_blocks(mapped, blocks, threads)
