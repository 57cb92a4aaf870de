"""From a seed to a method, a problem, and the way in which gpuknn is to work on it."""

import warnings
from contextlib import ExitStack
from random import Random
from unittest import mock

import numpy as np

import gpuknn
from gpuknn.search.engines.cpu import choice
from gpuknn.search.planning import segments
from tests.differential import reductions, searches, service, shards, thresholds, votes
from tests.differential.case import Case, pick
from tests.support.libraries import LIBRARIES
from tests.support.search_cases import check_case, random_plan

_ANY = ("sparse", "precomputed")
#: Each check, its share of the cases, the most rows, and what it takes beyond dense rows.
CHECKS = [
    (searches.neighbors, 14, 600, (*_ANY, "any power")),
    (searches.graph, 1, 100, _ANY),
    (searches.within_radius, 4, 200, _ANY),
    (searches.all_pairs, 3, 100, ("sparse", "any power")),
    (searches.regressor, 4, 100, _ANY),
    (votes.classifier, 10, 150, _ANY),
    (service.changing_model, 10, 100, ("sparse",)),
    (votes.radius_classifier, 3, 60, _ANY),
    (votes.aknn, 3, 100, _ANY),
    (votes.choice_of_k, 3, 40, _ANY),
    (votes.growth, 1, 40, ()),
    (votes.nec, 4, 200, ()),
    (votes.fk3n, 2, 40, ()),
    (votes.audit, 2, 40, _ANY),
    (reductions.reducer, 14, 50, ("sparse",)),
    (reductions.reduced_classifier, 1, 30, ("sparse",)),
    (reductions.voronoi, 1, 16, ()),
    (reductions.adaptive_distance, 3, 200, ("sparse",)),
    (reductions.chains, 2, 50, ("sparse",)),
    (reductions.twknn, 1, 40, ("sparse",)),
    (reductions.choice_of_alpha, 1, 40, ("sparse",)),
    (reductions.shrunk, 2, 40, ()),
    (searches.deduplicated, 2, 12, ("sparse",)),
    (shards.shards, 2, 40, ()),
    (reductions.sampled, 2, 100, ("sparse",)),
    (reductions.minimum_distance, 2, 40, ()),
]
_DRAWS = [check for check in CHECKS for _ in range(check[1])]
_SHARE_OF_KNN = 0.15
# One case in this many is large.
_PLANNED_EVERY = 250
# The first two are NumPy's, tuned and portable. The other libraries are many times slower.
_LIBRARIES = [LIBRARIES[0]] * 100 + [LIBRARIES[1]] * 30 + LIBRARIES[2:] + LIBRARIES[2:4] * 2


def _lower_thresholds(seed, lib, stack, metric=None):
    """None, some or most of them: one that is lowered can keep a case from reaching another."""
    share = pick(np.random.default_rng([seed, 2]), [0, 0, 0.3, 0.6, 0.9])
    # Each has a draw of its own, so that a new threshold leaves the others' cases as they are.
    keys = {key for key in thresholds.LOWERED if Random(f"{seed} {key}").random() < share}
    if metric == "hvdm":  # The blocks set the order in which its deviations are added.
        keys -= {"metrics _BLOCK_VALUES"}
    # Strict arrays take no subclass of int, which is what a watched threshold is.
    thresholds.lower(sorted(keys), stack, is_watched=not lib.name.startswith("strict"))
    return sorted(keys)


def run_case(seed, libraries=_LIBRARIES):
    """Raise unless case `seed` agrees with direct float64. Returns the name of its check."""
    if seed % _PLANNED_EVERY == _PLANNED_EVERY - 1:
        service.planned_search(seed)
        return "planned_search"
    rng = np.random.default_rng([seed, 1])
    lib = pick(rng, libraries)
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="error"))
        stack.enter_context(lib.in_use())
        # The seed decides for engine="auto", which otherwise minds what has been loaded.
        stack.enter_context(mock.patch.object(choice, "repays_kernels", return_value=seed % 3 == 0))
        if rng.random() < _SHARE_OF_KNN:
            _lower_thresholds(seed, lib, stack)
            check_case(seed, lib, most_rows=600)
            return "knn"
        check, _, most_rows, takes = pick(rng, _DRAWS)
        case = Case(rng, lib, most_rows, takes)
        stack.enter_context(gpuknn.config_context(max_memory=pick(rng, ["1MB", "1GB", "1GB"])))
        if rng.random() < 0.4:
            planner = random_plan(np.random.default_rng(seed))
            stack.enter_context(mock.patch.object(segments, "choose_plan", planner))
        lowered = _lower_thresholds(seed, lib, stack, case.measure.name)
        try:
            check(case)
        except Exception as error:
            error.add_note(f"Seed {seed}, {check.__name__}: {case}; lowered: {lowered}")
            raise
    return check.__name__
