"""Does editing bring 1-NN near the Bayes boundary, and can condensing then keep few rows?"""

import numpy as np
from common import data_folder, load, print_header, print_row, splits

import gpuknn

sets = load(data_folder(__doc__), "banana")
rng = np.random.default_rng(0)
wilson, multiedit = gpuknn.EditedNearestNeighbors(), gpuknn.Multiedit(random_state=0)
hart = gpuknn.CondensedNearestNeighbor(random_state=0)
recipes = {
    "all rows": [],
    "Hart": [hart],
    "Wilson": [wilson],
    "Wilson, then Hart": [wilson, hart],
    "Multiedit": [multiedit],
    "Multiedit, then Hart": [multiedit, hart],
}


def gaussians(n_rows):
    """Two overlapping classes, whose Bayes boundary is the line x = 0."""
    y = rng.integers(0, 2, n_rows)
    return rng.normal(size=(n_rows, 2)) + np.outer(2 * y - 1, [1, 0]), y


def measure(reducers, X, queries, y, *answers):
    """The share of rows kept, and how often 1-NN on them departs from each of `answers`."""
    n_rows = len(X)
    for reducer in reducers:
        X, y = reducer.fit_resample(X, y)
    predicted = gpuknn.KNeighborsClassifier(1).fit(X, y).predict(queries)
    return len(X) / n_rows, *(np.mean(predicted != answer) for answer in answers)


(queries, truth), draws = gaussians(20_000), [gaussians(2000) for _ in range(5)]
bayes = queries[:, 0] > 0
print_header("Gaussians", "rows kept %", "error %", "unlike the Bayes rule %")
for name, reducers in recipes.items():
    results = [measure(reducers, X, queries, y, truth, bayes) for X, y in draws]
    print_row(name, *np.mean(results, axis=0))
print_row("Bayes rule", "", np.mean(bayes != truth), 0)

for title, (X, y) in sets.items():
    print_header(title, "rows kept %", "error %")
    for name, reducers in recipes.items():
        print_row(name, *np.mean([measure(reducers, *split) for split in splits(X, y, 5, 0.8)], 0))
