"""The installed peers, each as a function that fits and returns a function that predicts."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

Predict = Callable[[np.ndarray], Any]
Fit = Callable[[np.ndarray, np.ndarray, int, str], Predict]


def _classifier(module: str, X: np.ndarray, y: np.ndarray, k: int, metric: str) -> Predict:
    # scikit-learn's trees and its cosine use one core unless asked for more.
    options: dict[str, Any] = {"metric": metric, "n_jobs": -1}
    if metric == "mahalanobis" and module != "gpuknn":
        options["metric_params"] = {"VI": np.linalg.pinv(np.cov(X.T), hermitian=True)}
    model = import_module(module).KNeighborsClassifier(k, **options)
    return model.fit(X, y).predict


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Rows whose inner products rank as their cosines do, as faiss needs them."""
    import faiss

    faiss.normalize_L2(rows := np.array(rows, np.float32))
    return rows


def faiss_fit(X: np.ndarray, _y: np.ndarray, k: int, metric: str) -> Predict:
    import faiss

    if metric == "hamming":
        index, convert = faiss.IndexBinaryFlat(X.shape[1]), partial(np.packbits, axis=1)
    else:
        kinds = {"euclidean": "L2", "cosine": "INNER_PRODUCT", "manhattan": "L1"}
        index = faiss.IndexFlat(X.shape[1], getattr(faiss, f"METRIC_{kinds.get(metric, 'Linf')}"))
        convert = unit_rows if metric == "cosine" else np.asarray
    index.add(convert(X))
    return lambda queries: index.search(convert(queries), k)


def _pykdtree(X: np.ndarray, _y: np.ndarray, k: int, _metric: str) -> Predict:
    from pykdtree.kdtree import KDTree

    dtype = X.dtype if X.dtype.kind == "f" else np.float32
    tree = KDTree(X.astype(dtype, copy=False))
    return lambda queries: tree.query(queries.astype(dtype, copy=False), k)


gpuknn_fit: Fit = partial(_classifier, "gpuknn")
_PEERS: dict[str, tuple[str, Fit]] = {
    "scikit-learn": ("sklearn", partial(_classifier, "sklearn.neighbors")),
    "intelex": ("sklearnex", partial(_classifier, "sklearnex.neighbors")),
    "faiss": ("faiss", faiss_fit),
    "pykdtree": ("pykdtree", _pykdtree),
}
CLASSIFIERS = ("scikit-learn", "intelex")


def installed(n_columns: int, metric: str) -> dict[str, Fit]:
    """The peers that can run the case. faiss and pykdtree search only: they do not vote."""
    tree_applies = metric == "euclidean" and n_columns <= 16
    return {
        name: fit
        for name, (module, fit) in _PEERS.items()
        if find_spec(module) and (name != "pykdtree" or tree_applies)
    }
