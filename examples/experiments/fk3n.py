"""Does FK3N beat kNN, NEC, CART and a linear SVM, on clean and on noisy features?"""

import numpy as np
from common import data_folder, load, print_header, print_row
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.preprocessing import minmax_scale
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import gpuknn

sets = load(data_folder(__doc__), "wine sonar ionosphere heart wdbc pima iris bupa") or {
    "wine": load_wine(return_X_y=True),
    "wdbc": load_breast_cancer(return_X_y=True),
    "iris": load_iris(return_X_y=True),
}
models = {
    "FK3N": gpuknn.FK3NClassifier(10, delta=0.1, scale=False),
    "linear SVM": LinearSVC(),
    "NEC": gpuknn.NeighborhoodClassifier(0.1, scale=False),
    "kNN": gpuknn.KNeighborsClassifier(10),
    "CART": DecisionTreeClassifier(random_state=0),
}


def cross_validate(X, y, noise):
    """Each model's mean accuracy, with noise on the training rows only."""
    rng, scores = np.random.default_rng(0), []
    for train, test in RepeatedStratifiedKFold(n_splits=10, n_repeats=2, random_state=0).split(
        X, y
    ):
        rows = X[train] + noise * rng.normal(size=X[train].shape)
        scores.append([m.fit(rows, y[train]).score(X[test], y[test]) for m in models.values()])
    return np.mean(scores, axis=0)


for noise in (0, 0.1):
    print_header(f"accuracy %, noise {noise}", *models)
    table = {name: cross_validate(minmax_scale(X), y, noise) for name, (X, y) in sets.items()}
    for name, scores in (table | {"mean": np.mean(list(table.values()), axis=0)}).items():
        print_row(name, *scores)
