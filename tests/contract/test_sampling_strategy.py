"""`sampling_strategy`, and the warning that names it."""

import numpy as np
import pytest
from imblearn import under_sampling
from sklearn.base import clone

import gpuknn
from tests.support import literal_reducers as literal, literal_selection as selection
from tests.support.reducers import REDUCERS

_rng = np.random.default_rng(0)
y = _rng.permutation(np.repeat(["mid", "big", "small"], [30, 45, 15]))
X = _rng.normal(size=(90, 2)) + 1.5 * np.c_[y == "big", y == "mid"]
SMALL = np.flatnonzero(y == "small")
SPARED = {
    "auto": ["small"],
    "not minority": ["small"],
    "majority": ["mid", "small"],
    "not majority": ["big"],
    ("small", "big"): ["mid"],
}
IN_STEPS = [
    *((gpuknn.DROP(v), lambda v=v: selection.drop(X, y, v, 3, spared=SMALL)) for v in range(1, 6)),
    (gpuknn.IterativeCaseFiltering(), lambda: selection.icf(X, y, 3, spared=SMALL)),
    (
        gpuknn.EditedNearestNeighbors(repeat=True),
        lambda: literal.wilson(X, y, 3, True, spared=SMALL),
    ),
    (gpuknn.Multiedit(random_state=0), lambda: literal.multiedit(X, y, 3, 5, 0, spared=SMALL)),
    (
        gpuknn.CondensedNearestNeighbor(shuffle=False),
        lambda: literal.hart(X, y, range(90), spared=SMALL),
    ),
    (gpuknn.FastCondensedNearestNeighbor(), lambda: literal.fcnn(X, y, spared=SMALL)),
]


def kept(reducer, strategy, X=X, y=y):
    reducer = clone(reducer).set_params(sampling_strategy=strategy)
    reducer.fit_resample(X, y)
    return reducer.sample_indices_


@pytest.mark.parametrize("strategy", SPARED, ids=str)
@pytest.mark.parametrize("reducer", REDUCERS, ids=repr)
def test_spared_classes_keep_every_row(reducer, strategy):
    rows = kept(reducer, strategy)
    assert set(np.flatnonzero(np.isin(y, SPARED[strategy]))) <= set(rows)
    assert len(rows) < len(y)


@pytest.mark.parametrize("reducer", [reducer for reducer, _ in IN_STEPS[2::3]], ids=repr)
def test_every_library_spares_the_same_rows(reducer, lib):
    codes = np.unique(y, return_inverse=True)[1]
    found = kept(reducer, [0, 1], lib(X[:40]), lib(codes[:40]))
    assert np.array_equal(lib.back(found), kept(reducer, ["big", "mid"], X[:40], y[:40]))


@pytest.mark.parametrize("strategy", ["all", *SPARED], ids=str)
def test_tomek_links_equal_imbalanced_learns(strategy):
    strategy = strategy if isinstance(strategy, str) else list(strategy)
    assert np.array_equal(
        kept(gpuknn.TomekLinks(), strategy), kept(under_sampling.TomekLinks(), strategy)
    )


@pytest.mark.parametrize(("reducer", "definition"), IN_STEPS, ids=[repr(r) for r, _ in IN_STEPS])
def test_spared_rows_take_part_in_every_step(reducer, definition):
    assert kept(reducer, "auto").tolist() == definition()


@pytest.mark.parametrize(
    ("strategy", "rows"),
    [
        ({"big": 20, "small": 3}, y != ""),
        (lambda y: {"mid": len(y) // 9}, y != ""),
        (0.4, y != "mid"),
    ],
    ids=["dict", "function", "ratio"],
)
def test_random_sampling_keeps_the_counts_that_imbalanced_learn_does(strategy, rows):
    samplers = gpuknn.RandomSampling(random_state=0), under_sampling.RandomUnderSampler()
    ours, theirs = (y[rows][kept(each, strategy, X[rows], y[rows])] for each in samplers)
    assert sorted(ours) == sorted(theirs)


@pytest.mark.parametrize(
    ("reducer", "strategy", "message"),
    [
        (gpuknn.TomekLinks(), "minority", "must be one of .*'not minority'"),
        (gpuknn.TomekLinks(), {"big": 3}, "Only RandomSampling"),
        (gpuknn.TomekLinks(), ["huge"], r"names \['huge'\], which y lacks"),
        (gpuknn.RandomSampling(), {"small": 16}, "16 rows of class 'small', which has 15"),
        (gpuknn.RandomSampling(), 0.5, "smaller of two classes"),
    ],
)
def test_a_bad_strategy_is_told_why(reducer, strategy, message):
    with pytest.raises(ValueError, match=message):
        kept(reducer, strategy)


@pytest.fixture
def rare(rng):
    labels = np.where(np.arange(600) % 20, "well", "ill")
    return rng.normal(size=(600, 2)) + 0.5 * (labels == "ill")[:, None], labels


@pytest.mark.parametrize(
    "reducer", [gpuknn.EditedNearestNeighbors(), gpuknn.Multiedit(random_state=0), gpuknn.DROP()]
)
def test_taking_most_of_a_rare_class_warns(reducer, rare):
    with pytest.warns(UserWarning, match=r"of the 30 rows of the rare class 'ill'.*sampling_strat"):
        kept(reducer, "all", *rare)
    assert np.count_nonzero(rare[1][kept(reducer, "not minority", *rare)] == "ill") == 30


def test_condensing_a_rare_class_does_not_warn(rare):
    X, labels = rare
    rows = kept(
        gpuknn.FastCondensedNearestNeighbor(), "all", X + 9 * (labels == "ill")[:, None], labels
    )
    assert np.count_nonzero(labels[rows] == "ill") < 5
