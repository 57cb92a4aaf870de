"""The loss against its definition, and the written-out gradients against finite differences."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from gpuknn.backend.place import to_numpy
from gpuknn.learning import Network, loss
from gpuknn.learning.optimizer import Optimizer
from tests.support.libraries import on_computing_libraries

CODES = np.array([0, 1, 2, 0, 1, 2, 0, 0, 1, 3], np.int32)  # The last row has no classmate.
GROUPS = np.array([0, 1, 2, 0, 3, 4, 5, 6, 7, 8])
IS_EXCLUDED = GROUPS[:, None] == GROUPS


def literal_losses(mapped):
    weights = np.exp(-np.sqrt(cdist(mapped, mapped, "sqeuclidean") + loss.SMOOTHING)) * ~IS_EXCLUDED
    shares = [
        row[code == CODES].sum() / row.sum() for row, code in zip(weights, CODES, strict=True)
    ]
    return -np.log(np.add(shares, loss.FLOOR))


def finite_differences(function, at):
    slopes = np.zeros_like(at)
    for cell in np.ndindex(at.shape):
        step = np.zeros_like(at)
        step[cell] = 1e-6
        slopes[cell] = (function(at + step) - function(at - step)) / 2e-6
    return slopes


def test_the_loss_is_that_of_the_definition(rng):
    mapped = rng.normal(size=(10, 3))
    mapped[4] = mapped[5]
    lengths = loss.distances(mapped + 1e6, mapped + 1e6) + loss.EXCLUDED * IS_EXCLUDED
    found = loss.row_losses(lengths, 1.0 * (CODES[:, None] == CODES))
    np.testing.assert_allclose(found, literal_losses(mapped), rtol=1e-7)


@on_computing_libraries
@pytest.mark.parametrize("n_units", [0, 6])
def test_every_weight_has_the_slope_of_the_loss(lib, n_units, rng):
    features, dropout = rng.normal(size=(10, 4)), 2.0 * rng.integers(0, 2, (10, n_units))
    features[4] = features[5]
    network = Network.random(4, n_units, 3, rng)._replace(gains=rng.normal(size=4))

    def literal(**changed):
        gains, linear, hidden, bias, output = network._replace(**changed)
        units = np.maximum(features * gains @ hidden + bias, 0) * dropout
        return literal_losses(features * gains @ linear + units @ output).mean()

    mapped, backward = network.map(lib).forward(lib(features), lib(dropout))
    found = backward(loss.gradient(mapped, lib(CODES), lib(loss.EXCLUDED * IS_EXCLUDED)))
    for name, weights in network._asdict().items():
        wanted = finite_differences(lambda at, name=name: literal(**{name: at}), weights)
        np.testing.assert_allclose(to_numpy(getattr(found, name)), wanted, atol=1e-7, err_msg=name)


def test_the_slope_in_the_features(rng):
    network = Network.random(4, 6, 3, rng)._replace(gains=rng.normal(size=4))
    features, direction = rng.normal(size=(5, 4)), rng.normal(size=(5, 3))
    wanted = finite_differences(lambda at: (network(at) * direction).sum(), features)
    np.testing.assert_allclose(network.input_gradient(features, direction), wanted, atol=1e-7)
    np.testing.assert_allclose(network.forward(features, np.ones((5, 6)))[0], network(features))


@pytest.mark.parametrize("n_units", [0, 6])
def test_networks_side_by_side_average_their_squared_distances(n_units, rng):
    networks = [Network.random(4, n_units, 3, rng)._replace(gains=rng.random(4)) for _ in range(3)]
    features, axes = rng.normal(size=(7, 4)), rng.normal(size=(9, 2))
    joined = Network.side_by_side(networks)
    wanted = np.mean([pdist(each(features)) ** 2 for each in networks], axis=0)
    np.testing.assert_allclose(pdist(joined(features)) ** 2, wanted)
    np.testing.assert_allclose(joined.projected(axes)(features), joined(features) @ axes)


def test_the_first_step_follows_the_gradient_with_its_singular_values_levelled(rng):
    network = Network.random(9, 4, 6, rng)
    gradient = network.map(lambda weights: rng.normal(size=weights.shape))
    moved = Optimizer.start(network).step(gradient, 0.1, 0.0).network
    for before, after, slope in zip(network, moved, gradient, strict=True):
        if slope.ndim == 2:
            left, _, right = np.linalg.svd(slope, full_matrices=False)
        wanted = np.sign(slope) if slope.ndim == 1 else left @ right
        step = before - after
        assert np.vdot(step, wanted) / np.linalg.norm(step) / np.linalg.norm(wanted) > 0.999
