"""Does TWKNN match kNN's accuracy with far fewer rows, and depend less on k?"""

import numpy as np
from common import data_folder, load, print_header, print_row, splits
from sklearn.datasets import load_digits, make_moons

import gpuknn

KS = [1, 3, 5, 7, 9, 15, 25]

sets = load(data_folder(__doc__), "banana magic letter pendigits usps") or {
    "moons": make_moons(3000, noise=0.25, random_state=0),
    "digits": load_digits(return_X_y=True),
}
models = {
    "kNN": gpuknn.KNeighborsClassifier(),
    "Dudani's vote, all rows": gpuknn.KNeighborsClassifier(weights="dudani"),
    "TWKNN, alpha = 1.2": gpuknn.TWKNNClassifier(alpha=1.2),
    "TWKNN, auto": gpuknn.TWKNNClassifier(random_state=0),
}


def measure(model, X, queries, y, truth):
    """Accuracy at k = 5, its range over all of KS, and the share of rows kept."""
    model.set_params(n_neighbors=5).fit(X, y)
    scores = [model.set_params(n_neighbors=k).score(queries, truth) for k in KS]
    return scores[KS.index(5)], np.ptp(scores), model.n_samples_fit_ / len(X)


print_header("set: method", "accuracy %", "range over k", "rows kept %")
for name, (X, y) in sets.items():
    for method, model in models.items():
        results = [measure(model, *split) for split in splits(X, y, 3, 0.8)]
        print_row(f"{name}: {method}", *np.mean(results, axis=0))
