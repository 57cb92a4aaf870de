"""From a seed to a method, a problem, and the way in which gpuknn is to work on it."""

import warnings
from contextlib import ExitStack
from unittest import mock

import numpy as np

import gpuknn
from gpuknn.reduction import among, condensing, multiedit
from gpuknn.search import by_class, pieces, radius
from tests.conftest import LIBRARIES
from tests.differential import reductions, searches, shards, votes
from tests.differential.case import Case, pick
from tests.search.cases import check_case, random_plan

_ANY = ("sparse", "precomputed")
#: Each check, its share of the cases, the most rows, and what it takes beyond dense rows.
CHECKS = [
    (searches.neighbors, 14, 600, (*_ANY, "any power")),
    (searches.graph, 1, 100, _ANY),
    (searches.within_radius, 4, 200, _ANY),
    (searches.all_pairs, 3, 100, ("sparse", "any power")),
    (searches.regressor, 4, 100, _ANY),
    (votes.classifier, 10, 150, _ANY),
    (votes.radius_classifier, 3, 60, _ANY),
    (votes.aknn, 3, 100, _ANY),
    (votes.choice_of_k, 3, 40, _ANY),
    (votes.nec, 4, 200, ()),
    (votes.fk3n, 2, 40, ()),
    (votes.audit, 2, 40, _ANY),
    (reductions.reducer, 14, 50, ("sparse",)),
    (reductions.reduced_classifier, 1, 30, ("sparse",)),
    (reductions.chains, 2, 50, ("sparse",)),
    (reductions.twknn, 1, 40, ("sparse",)),
    (reductions.choice_of_alpha, 1, 40, ("sparse",)),
    (reductions.shrunk, 1, 40, ()),
    (searches.thinned, 2, 12, ()),
    (shards.shards, 1, 40, ()),
    (reductions.sampled, 2, 100, ("sparse",)),
    (reductions.minimum_distance, 2, 40, ()),
]
_DRAWS = [check for check in CHECKS for _ in range(check[1])]
_SHARE_OF_KNN = 0.15
# The first two are NumPy's, tuned and portable. The other libraries are many times slower.
_LIBRARIES = [LIBRARIES[0]] * 100 + [LIBRARIES[1]] * 30 + LIBRARIES[2:]
# With these, small data takes the routes that are meant for large data.
_LOW_THRESHOLDS = [
    (by_class, "_TERMS_PER_SEARCH", 1500),
    (condensing, "_PLACES", 3),
    (among, "_FEW_QUERIES", 2),
    (multiedit, "_MAX_ENTRIES", 4),
    (radius, "_FIRST_PLACES", 4),
]


def run_case(seed, libraries=_LIBRARIES):
    """Raise unless case `seed` agrees with direct float64. Returns the name of its check."""
    rng = np.random.default_rng([seed, 1])
    lib = pick(rng, libraries)
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="error"))
        stack.enter_context(gpuknn.config_context(engine=lib.engine))
        if rng.random() < _SHARE_OF_KNN:
            check_case(seed, lib, most_rows=600)
            return "knn"
        check, _, most_rows, takes = pick(rng, _DRAWS)
        case = Case(rng, lib, most_rows, takes)
        stack.enter_context(gpuknn.config_context(max_memory=pick(rng, ["1MB", "1GB", "1GB"])))
        if rng.random() < 0.4:
            planner = random_plan(np.random.default_rng(seed))
            stack.enter_context(mock.patch.object(pieces, "choose_plan", planner))
        for threshold in _LOW_THRESHOLDS if rng.random() < 0.3 else []:
            stack.enter_context(mock.patch.object(*threshold))
        try:
            check(case)
        except Exception as error:
            error.add_note(f"{check.__name__}: {case}")
            raise
    return check.__name__
