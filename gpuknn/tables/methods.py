"""The classifiers that the command line offers, by name. Importing this loads none of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gpuknn


class Vote(NamedTuple):
    """What was chosen for plain kNN on all the rows."""

    k: int
    weights: str
    metric: str


def _knn(vote: Vote) -> Any:
    return gpuknn.KNeighborsClassifier(vote.k, weights=vote.weights, metric=vote.metric)


def _reduced(*reducers: str, k: int | None = None, **parameters: Any) -> Callable[[Vote], Any]:
    def make(vote: Vote) -> Any:
        stages = [getattr(gpuknn, name)(metric=vote.metric, **parameters) for name in reducers]
        return gpuknn.ReducedClassifier(stages, _knn(vote._replace(k=k or vote.k)))

    return make


# Condensing keeps the rows that 1-NN needs, and no others; DROP those that 3-NN needs.
METHODS: dict[str, Callable[[Vote], Any]] = {
    "knn": _knn,
    "aknn": lambda vote: gpuknn.AKNNClassifier(max(vote.k, 9), metric=vote.metric),
    "twknn": lambda vote: gpuknn.TWKNNClassifier(max(vote.k, 5), metric=vote.metric),
    "fk3n": lambda vote: gpuknn.FK3NClassifier(vote.k, scale=False, metric=vote.metric),
    "nec": lambda vote: gpuknn.NeighborhoodClassifier(scale=False, metric=vote.metric),
    "adaptive": lambda vote: gpuknn.AdaptiveDistanceClassifier(vote.k, metric=vote.metric),
    "sampled": lambda vote: gpuknn.SampledKNNClassifier((vote.k + 1) // 2, metric=vote.metric),
    "prototypes": lambda vote: gpuknn.MinimumDistanceClassifier(10, metric=vote.metric),
    "templates": _reduced("TemplateReduction"),
    "edited": _reduced("EditedNearestNeighbors"),
    "tomek": _reduced("TomekLinks"),
    "all-knn": _reduced("AllKNN"),
    "multiedit": _reduced("Multiedit", k=1),
    "condensed": _reduced("CondensedNearestNeighbor", k=1),
    "fast-condensed": _reduced("FastCondensedNearestNeighbor", k=1),
    "voronoi": _reduced("VoronoiCondensing", k=1),
    "icf": _reduced("IterativeCaseFiltering", k=1),
    **{f"drop{number}": _reduced("DROP", k=3, variant=number) for number in range(1, 6)},
    "edited-condensed": _reduced("EditedNearestNeighbors", "CondensedNearestNeighbor", k=1),
}
#: What "all" stands for. Voronoi condensing refuses most tables, and DROP3 speaks for its family.
COMPARED = [name for name in METHODS if name not in ("voronoi", "drop1", "drop2", "drop4", "drop5")]


def make_classifier(method: str, vote: Vote) -> Any:
    """An unfitted classifier whose random draws are the same in every run."""
    classifier = METHODS[method](vote)
    for part in (classifier, *getattr(classifier, "reducers", ())):
        if hasattr(part, "random_state"):
            part.random_state = 0
    return classifier
