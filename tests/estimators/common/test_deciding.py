"""How queries reach the vote."""

import numpy as np
import pytest

import gpuknn


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("dtype", [np.uint8, np.float64, bool])
def test_repeated_queries_are_decided_once(engine, rng, dtype, n_outputs):
    X, y = rng.normal(size=(200, 3)), rng.integers(0, 3, (200, n_outputs)).squeeze()
    distinct, which = rng.integers(0, 3, (40, 3)).astype(dtype), rng.integers(0, 40, 3000)
    seen = []

    def weights(distances):
        seen.append(len(distances))
        return 1 / (1 + distances)

    model = gpuknn.KNeighborsClassifier(weights=weights).fit(X, y)
    predicted = model.predict(distinct[which])
    assert sum(seen) == len(np.unique(distinct, axis=0))
    assert (predicted == model.predict(distinct)[which]).all()
    shares = np.asarray(model.predict_proba(distinct))[..., which, :]
    assert (np.asarray(model.predict_proba(distinct[which])) == shares).all()
