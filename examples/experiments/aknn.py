"""Does AKNN's accuracy vary less with k than kNN's?"""

import numpy as np
from common import data_folder, load, print_header, print_row, splits
from sklearn.datasets import load_iris, load_wine, make_blobs

import gpuknn

KS = [1, 3, 5, 7, 9]
rng = np.random.default_rng(0)


def spirals():
    y, angles = np.repeat([0, 1], 80), np.tile(np.linspace(1.5, 11, 80), 2)
    turned = angles + np.pi * y
    X = angles[:, None] * np.stack([np.cos(turned), np.sin(turned)], axis=1)
    return X + rng.normal(0, 0.3, X.shape), y


def sticks():
    y = np.repeat(range(4), [100, 50, 100, 50])
    return np.stack([rng.uniform(0, 10, len(y)), y + rng.normal(0, 0.2, len(y))], axis=1), y


def accuracies(X, queries, y, truth):
    """For kNN and the two rules, at each k: (3, len(KS))."""
    plain = gpuknn.KNeighborsClassifier().fit(X, y).predict_multi_k(queries, KS)
    adaptive = [
        [gpuknn.AKNNClassifier(k, rule=rule).fit(X, y).score(queries, truth) for k in KS]
        for rule in ("counts", "winners")
    ]
    return [(plain == truth[:, None]).mean(axis=0), *adaptive]


blobs = make_blobs([47, 30, 73], centers=[(0, 0), (3, 0), (1.5, 3)], random_state=0)
sets = {"blobs": blobs, "spirals": spirals(), "sticks": sticks()}
sets |= load(data_folder(__doc__), "iris glass soybean_small wine bupa") or {
    "iris": load_iris(return_X_y=True),
    "wine": load_wine(return_X_y=True),
}
print_header("accuracy % (range over k)", "kNN", "AKNN, counts", "AKNN, winners")
table = {}
for name, (X, y) in sets.items():
    by_k = np.mean([accuracies(*split) for split in splits(X, y, 20, 2 / 3)], axis=0)
    table[name] = np.stack([by_k.mean(axis=1), np.ptp(by_k, axis=1)], axis=1)
for name, results in (table | {"mean": np.mean(list(table.values()), axis=0)}).items():
    print_row(name, *(f"{mean:.1f} ({spread:.1f})" for mean, spread in 100 * results))
