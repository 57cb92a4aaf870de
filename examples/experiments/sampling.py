"""Does KNN_S keep kNN's accuracy on a small random sample, and in how much of its time?"""

import timeit

import numpy as np
from common import data_folder, load, print_header, print_row, splits
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import minmax_scale

import gpuknn

sets = load(data_folder(__doc__), "banana pima german")
rng = np.random.default_rng(0)


def gaussians(n_each):
    y = np.repeat([0, 1], n_each)
    return rng.normal(size=(len(y), 2)) + (1 - 2 * y[:, None]), y


def knn_s(fraction):
    return gpuknn.SampledKNNClassifier(5, fraction=fraction, stratify=False, random_state=rng)


def seconds(model, X, y, queries):
    return min(timeit.repeat(lambda: model.fit(X, y).predict(queries), number=1, repeat=30))


queries, truth = gaussians(2500)
draws = [gaussians(500) for _ in range(20)]
print_header("Gaussians, s", "accuracy %", "time, % of s = 1")
full_time = None
for fraction in (1, 0.5, 0.4, 0.3, 0.2, 0.1):
    model = knn_s(fraction) if fraction < 1 else gpuknn.KNeighborsClassifier(5)
    accuracy = np.mean([model.fit(X, y).score(queries, truth) for X, y in draws])
    time = seconds(model, *draws[0], queries)
    full_time = full_time or time
    print_row(fraction, accuracy, time / full_time)

fractions = (1, 0.25, 0.2, 0.15, 0.1, 0.05)
print_header("accuracy %", *(f"s = {fraction}" for fraction in fractions))
for name, (X, y) in (sets or {"wdbc": load_breast_cancer(return_X_y=True)}).items():
    scores = [
        [knn_s(fraction).fit(rows, labels).score(asked, answers) for fraction in fractions]
        for rows, asked, labels, answers in splits(minmax_scale(X), y, 20, 0.7)
    ]
    print_row(name, *np.mean(scores, axis=0))
