"""`fit` plus `predict`, beside the fastest peer, on generated data and on the sets in `--data`."""

import numpy as np

import gpuknn

from . import peers
from .harness import Bench, Split, gaussian, timed
from .race import COLUMNS, is_exact, race, warm_up

_KNOWN_SETS = ("mnist", "fashion_mnist", "usps", "letter", "shuttle", "magic", "skin")
# (rows, columns, queries, k)
_NARROW_CASES = [
    (1000, 2, 100_000, 1), (1000, 2, 100_000, 50), (1000, 12, 100_000, 10),
    (10_000, 2, 100_000, 10), (50_000, 3, 20_000, 100), (100_000, 2, 10_000, 10),
    (100_000, 4, 1000, 10), (1_000_000, 3, 100_000, 10), (1_000_000, 6, 1000, 10),
    (2_000_000, 8, 100, 10),
]  # fmt: skip
_MNIST_ACCURACY = {
    "label": [96.91, 97.05, 96.88, 96.94, 96.59],
    "nearest": [96.91, 97.17, 96.93, 96.99, 96.69],
}


def _headline(bench: Bench) -> None:
    bench.table("Fit and predict, k = 10, float32", *COLUMNS)
    for n_columns in (16, 128):
        if bench.wants(case := f"Gaussian {n_columns}"):
            race(bench, case, gaussian(200_000, n_columns, 5000), also_float32=True)
    found = sorted(path.stem for path in bench.data.glob("*.npz")) if bench.data else []
    for name in [name for name in _KNOWN_SETS if name in found] or found:
        if bench.wants(f"set {name}"):
            race(bench, name, bench.load(name), also_float32="mnist" in name)


def _variants(bench: Bench) -> None:
    bench.table("Other k, dtypes and metrics", *COLUMNS)
    for name in ("mnist", "letter"):
        variants = [(f"k = {k}", np.float32, {"k": k}) for k in (1, 100, 1000)]
        variants += [(dtype.__name__, dtype, {}) for dtype in (np.float64, np.uint8)]
        variants += [(m, np.float32, {"metric": m}) for m in ("manhattan", "chebyshev")]
        for label, dtype, options in variants:
            if bench.wants(f"variant {name}, {label}") and (split := bench.load(name, dtype)):
                # Without matrix products, peers take minutes on all the queries of a wide set.
                count = 1000 if "metric" in options and name == "mnist" else None
                race(
                    bench,
                    f"{name}, {label}",
                    split._replace(queries=split.queries[:count]),
                    **options,
                )


def _narrow(bench: Bench) -> None:
    bench.table("Narrow Gaussian rows, float32", *COLUMNS)
    for *shape, k in _NARROW_CASES:
        if bench.wants(f"narrow {'x'.join(map(str, shape))}, k = {k}"):
            # The other peers are slower on these, and would take most of the time.
            race(bench, f"k = {k}", gaussian(*shape), k=k, among=["pykdtree", "intelex"])


def _portable(bench: Bench) -> None:
    bench.table("The portable engine on NumPy, beside scikit-learn", *COLUMNS)
    with gpuknn.config_context(engine="portable"):
        if bench.wants("portable Gaussian"):
            race(bench, "Gaussian 128", gaussian(200_000, 128, 5000), among=["scikit-learn"])
        if bench.wants("portable mnist") and (split := bench.load("mnist")):
            race(bench, "mnist", split, among=["scikit-learn"])


def _row_by_row(fit: peers.Fit, split: Split) -> tuple[float, list]:
    """Milliseconds for each row, on a model that has been answering for a while."""
    predict, rows = fit(split.X, split.y, 10, "euclidean"), split.queries[:, None, :]
    seconds, answers = timed(lambda: [predict(row) for row in rows], seconds=2.0)
    return 1000 * seconds / len(rows), answers


def _single_rows(bench: Bench) -> None:
    bench.table("One row at a time", "case", "gpuknn (ms)", "peer", "peer (ms)", "ratio")
    for name, among in (("letter", peers.CLASSIFIERS), ("mnist", ["faiss"])):
        if bench.wants(f"single {name}") and (split := bench.load(name)):
            split = split._replace(queries=split.queries[:200])
            fits = peers.installed(split.X.shape[1], "euclidean")
            ours, answers = _row_by_row(peers.gpuknn_fit, split)
            times = {peer: _row_by_row(fits[peer], split)[0] for peer in among if peer in fits}
            for peer, theirs in times.items():
                exact = is_exact(split, 10, "euclidean", np.concatenate(answers))
                bench.row(name, ours, peer, theirs, f"{theirs / ours:.1f}x", correct=exact)


def _accuracy(bench: Bench) -> None:
    if not (bench.wants("accuracy") and (split := bench.load("mnist"))):
        return
    ks = [1, 3, 5, 7, 9]
    bench.table("Accuracy on mnist (%)", "tie_break", *(f"k = {k}" for k in ks))
    for rule, expected in _MNIST_ACCURACY.items():
        model = gpuknn.KNeighborsClassifier(tie_break=rule).fit(split.X, split.y)
        is_right = model.predict_multi_k(split.queries, ks) == split.truth[:, None]
        percent = (100 * is_right.mean(axis=0)).round(2).tolist()
        bench.row(rule, *(f"{value:.2f}" for value in percent), correct=percent == expected)


def _pairwise(bench: Bench) -> None:
    if not bench.wants("pairwise"):
        return
    from sklearn.metrics import pairwise_distances

    bench.table("Pairwise distances, float64", "case", "gpuknn (s)", "scikit-learn (s)", "ratio")
    A, B = np.random.default_rng(0).standard_normal((2, 10_000, 128))
    theirs, _ = timed(lambda: pairwise_distances(A, B).shape, seconds=3)
    ours, first = timed(lambda: gpuknn.pairwise_distances(A, B)[0].copy(), seconds=3)
    correct = np.allclose(first, np.linalg.norm(B - A[0], axis=1), rtol=1e-10, atol=0)
    bench.row("10,000 x 10,000 x 128", ours, theirs, f"{theirs / ours:.1f}x", correct=correct)


def run(bench: Bench) -> None:
    warm_up()
    for part in (_headline, _variants, _narrow, _portable, _single_rows, _accuracy, _pairwise):
        part(bench)
