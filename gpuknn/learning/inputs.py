"""The network's inputs in training: features, centred and scaled by their relevance."""

from dataclasses import dataclass, replace

import numpy as np

from ..backend import Array, ops, scratch_bytes, to_numpy
from .features import TARGET_FOLDS, FeatureMap
from .network import Network
from .sampling import LabeledRows

#: A mild head start for the columns that tell of the class alone. Others may tell together.
_RELEVANCE_POWER = 0.25
_LEAST_RELEVANCE = 0.05
_MOST_TABLE_BYTES = 2**28


@dataclass(frozen=True)
class Inputs:
    features: FeatureMap
    centers: Array  # (features,) in the place that computes
    scales: Array
    table: Array | None = None  # of all the rows, if they are so few that each is drawn often

    @classmethod
    def of(cls, features: FeatureMap, data: LabeledRows, sample: Array) -> "Inputs":
        """Such that the rows `sample` have a mean of 0, and a mean variance of 1."""
        sample = sample[np.argsort(data.codes[sample], kind="stable")]
        _, starts, sizes = np.unique(data.codes[sample], return_index=True, return_counts=True)
        values = to_numpy(_features_of(features, data, sample))
        centers = values.mean(axis=0, dtype=np.float64).astype(np.float32)
        values -= centers
        variances = np.einsum("ij,ij->j", values, values) / len(sample)
        # The share of a feature's variance that lies between classes. A column has its best one's.
        between = (1 / sizes) @ np.add.reduceat(values, starts) ** 2 / len(sample)
        relevance = np.zeros(len(features.is_category))
        np.maximum.at(relevance, features.sources, between / (variances + 1e-9))
        relevance = relevance / (relevance.mean() + 1e-12) + _LEAST_RELEVANCE
        scales = relevance[features.sources] ** _RELEVANCE_POWER
        scales /= np.sqrt(np.mean(variances * scales**2)) + 1e-6
        inputs = cls(features, data.place.put(centers), data.place.put(scales.astype(np.float32)))
        n_rows = data.rows.shape[0]
        if 64 * n_rows * features.width > min(scratch_bytes(), _MOST_TABLE_BYTES):
            return inputs
        return replace(inputs, table=inputs(data, np.arange(n_rows)))

    def __call__(self, data: LabeledRows, ids: Array) -> Array:
        """(rows, features) float32."""
        if self.table is not None:
            return ops.take(self.table, data.place.put(ids))
        values = _features_of(self.features, data, ids)
        values -= self.centers
        values *= self.scales
        return values

    def absorbed_by(self, network: Network) -> Network:
        """On the host, a network that gives the same distances from the features as they come."""
        network = network.map(to_numpy)
        gains = network.gains * to_numpy(self.scales)
        bias = network.bias - (to_numpy(self.centers) * gains) @ network.hidden
        return network._replace(gains=gains, bias=bias)


def _features_of(features: FeatureMap, data: LabeledRows, ids: Array) -> Array:
    return features(data.take(ids), data.place.xp.float32, data.folds(ids, TARGET_FOLDS))
