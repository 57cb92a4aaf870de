"""Every reducer, with its literal version. A line here joins it to the contract suites."""

import numpy as np

import gpuknn
from tests.support import literal_reducers as literal, literal_selection as selection
from tests.support.literal_methods import template_reduction

DEFINED = {
    "wilson": (gpuknn.EditedNearestNeighbors(4), lambda X, y: literal.wilson(X, y, 4)),
    "repeated wilson": (
        gpuknn.EditedNearestNeighbors(repeat=True),
        lambda X, y: literal.wilson(X, y, 3, repeat=True),
    ),
    "tomek": (gpuknn.TomekLinks(), literal.tomek),
    "holdout": (
        gpuknn.HoldoutEditing(0.4, random_state=1),
        lambda X, y: literal.holdout(X, y, 0.4, 1),
    ),
    "multiedit": (
        gpuknn.Multiedit(patience=2, random_state=2),
        lambda X, y: literal.multiedit(X, y, 3, 2, 2),
    ),
    "hart": (
        gpuknn.CondensedNearestNeighbor(shuffle=False),
        lambda X, y: literal.hart(X, y, range(len(X))),
    ),
    "shuffled hart": (
        gpuknn.CondensedNearestNeighbor(random_state=3),
        lambda X, y: literal.hart(X, y, np.random.default_rng(3).permutation(len(X))),
    ),
    "fcnn": (gpuknn.FastCondensedNearestNeighbor(), literal.fcnn),
    "templates": (gpuknn.TemplateReduction(), lambda X, y: template_reduction(X, y, 1.2)),
    "all knn": (gpuknn.AllKNN(), lambda X, y: selection.all_knn(X, y, 3)),
    "icf": (gpuknn.IterativeCaseFiltering(), lambda X, y: selection.icf(X, y, 3)),
    "drop3": (gpuknn.DROP(), lambda X, y: selection.drop(X, y, 3, 3)),
}
# These two have tests of their own.
REDUCERS = [
    gpuknn.VoronoiCondensing(),
    gpuknn.RandomSampling(random_state=0),
    *(model for model, _ in DEFINED.values()),
]
