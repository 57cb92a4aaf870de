"""Serve a model from several threads, while another replaces its oldest rows with new ones."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from sklearn.datasets import load_digits

from gpuknn import KNeighborsClassifier

X, y = load_digits(return_X_y=True)
ids = np.array([f"scan-{number}" for number in range(len(X))])
N_KEPT, N_LABELLED, BATCH = 1000, 1500, 10
model = KNeighborsClassifier().fit(X[:N_KEPT], y[:N_KEPT], ids=ids[:N_KEPT]).prepare()


def learn_and_forget() -> None:
    for start in range(N_KEPT, N_LABELLED, BATCH):
        new = slice(start, start + BATCH)
        model.partial_fit(X[new], y[new], ids=ids[new])
        model.remove(model.ids_[:BATCH])


def answer(query: np.ndarray) -> int:
    """This needs no lock: a call sees the model before a change or after it."""
    return model.predict([query])[0]


with ThreadPoolExecutor(4) as pool:
    learning = pool.submit(learn_and_forget)
    answers = list(pool.map(answer, X[N_LABELLED:]))
    learning.result()

print(f"The model now holds {model.ids_[0]} to {model.ids_[-1]}. The last query's voters:")
print(model.explain(X[-1:]).to_string(index=False))
print(f"Right while it changed: {np.mean(answers == y[N_LABELLED:]):.1%}")
