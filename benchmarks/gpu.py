"""The CUDA engines beside torch and flashlib, where those are installed. It needs a GPU.

Unless a table says otherwise, data is already on the GPU and the model is fitted. Each timing
follows a first call, which compiles and prepares, and is the best of up to 20.
"""

import sys
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from importlib import import_module
from importlib.util import find_spec
from subprocess import check_output
from typing import Any

import numpy as np

import gpuknn
from gpuknn.backend.blocks import thread_count
from gpuknn.backend.gpus import cuda_place
from gpuknn.backend.place import HOST, to_numpy
from gpuknn.search import describe_engines

from .embeddings import SETS as EMBEDDINGS
from .harness import Bench, Split, embeddings, gaussian, timed

N_ROWS, N_QUERIES, N_CHECKED = 1_000_000, 10_000, 200
# Scores in one of torch's blocks: 4 GB, four times what gpuknn allows itself.
TORCH_SCORES = 10**9

Maker = Callable[..., Split]


@lru_cache(maxsize=1)
def data(make: Maker, n_rows: int, n_columns: int) -> tuple[Split, Split]:
    """The set on the host, and on the GPU."""
    split = make(n_rows, n_columns, N_QUERIES, import_module("cupy"))
    return Split(*map(to_numpy, split)), split


def on_gpu(work: Callable[[], Any]) -> tuple[float, Any]:
    """`timed`, after a first call and up to the end of the work that is queued."""

    def finished() -> Any:
        result = work()
        cuda_place().device.synchronize()
        return result

    finished()
    return timed(finished, seconds=0.7, most=20)


def torch_knn(X: Any, queries: Any, k: int, tf32: bool, offsets: Any = None) -> Any:
    torch = import_module("torch")
    torch.backends.cuda.matmul.allow_tf32 = tf32
    offsets = (X * X).sum(dim=1) / -2 if offsets is None else offsets
    blocks = queries.split(max(1, TORCH_SCORES // len(X)))
    return torch.cat([torch.addmm(offsets, block, X.T).topk(k).indices for block in blocks])


def peers(split: Split, k: int, tf32: bool) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Each peer's search. Of rows on the host, it includes the upload."""
    if find_spec("torch") is None or not (torch := import_module("torch")).cuda.is_available():
        return
    X, queries = torch.from_dlpack(split.X), torch.from_dlpack(split.queries)
    offsets = (X * X).sum(dim=1) / -2 if X.is_cuda else None
    name = f"torch, TF32 {'on' if tf32 else 'off'}"
    yield name, lambda: torch_knn(X.cuda(), queries.cuda(), k, tf32, offsets)
    if tf32 and k == 10 and find_spec("flashlib") is not None:
        flash_knn = import_module("flashlib").flash_knn
        yield "flashlib", lambda: flash_knn(queries.cuda(), X.cuda(), k)[1]


def beside_peers(
    seconds: float, searches: Iterator[tuple[str, Callable[[], Any]]], expected: gpuknn.Neighbors
) -> tuple[str, float | str]:
    """The peers' times and recalls, and the ratio of the fastest to `seconds`."""
    rivals = {name: on_gpu(search) for name, search in searches}
    reports = [
        f"{name}: {1e3 * time:.3g} ({recall(indices, expected.indices):.3f})"
        for name, (time, indices) in rivals.items()
    ]
    ratio = min(time for time, _ in rivals.values()) / seconds if rivals else ""
    return "; ".join(reports) or "none installed", ratio


def exact(host: Split, k: int) -> gpuknn.Neighbors:
    return gpuknn.knn(host.X, host.queries[:N_CHECKED], k, device="cpu")


def has_same_bits(found: Any, expected: Any) -> bool:
    pairs = zip(found, expected, strict=True)
    return all(np.array_equal(to_numpy(ours[:N_CHECKED]), theirs) for ours, theirs in pairs)


def recall(indices: Any, expected: np.ndarray) -> float:
    pairs = zip(to_numpy(indices[:N_CHECKED]), expected, strict=True)
    return float(np.mean([np.isin(true, found) for found, true in pairs]))


def searches(bench: Bench) -> None:
    bench.table(
        f"Search, {N_QUERIES:,} queries",
        *("case", "ms", "TFLOP/s", "peers: ms (recall)", "ratio"),
    )
    for make, scale, n_columns, k, engine in [
        (gaussian, 1, 128, 10, "tuned"),
        (gaussian, 1, 128, 200, "tuned"),
        (gaussian, 1, 128, 4096, "tuned"),
        (gaussian, 1, 128, 10, "portable"),
        (embeddings, 1, 128, 10, "tuned"),
        (gaussian, 1, 768, 10, "tuned"),
        (embeddings, 1, 768, 10, "tuned"),
        (gaussian, 10, 128, 10, "tuned"),
    ]:
        case = f"{make.__name__} {scale * N_ROWS:,} x {n_columns}, k = {k}, {engine}"
        if not bench.wants(case):
            continue
        host, split = data(make, scale * N_ROWS, n_columns)
        with gpuknn.config_context(engine=engine):
            model = gpuknn.NearestNeighbors(k).fit(split.X)
            seconds, found = on_gpu(partial(model.kneighbors, split.queries))
        expected = exact(host, k)
        bench.row(
            case,
            1e3 * seconds,
            2 * N_QUERIES * host.X.size / seconds / 1e12,
            *beside_peers(seconds, peers(split, k, engine == "tuned"), expected),
            correct=has_same_bits(found, expected),
        )


def methods(bench: Bench) -> None:
    """Each is timed on all the rows, and checked against the CPU on a fiftieth of them."""
    bench.table(f"Methods, gaussian {N_ROWS:,} x 128", "case", "s")
    for case, fit in {
        "Wilson editing": partial(_kept_rows, gpuknn.EditedNearestNeighbors),
        "template reduction": partial(_kept_rows, gpuknn.TemplateReduction),
        "choosing k": partial(_cv_scores, {}),
        "choosing among 200 weighted values of k": partial(
            _cv_scores, {"max_neighbors": 200, "weights": "distance"}
        ),
    }.items():
        if bench.wants(case):
            (host, split), few = data(gaussian, N_ROWS, 128), slice(N_ROWS // 50)
            seconds, _ = on_gpu(partial(fit, split.X, split.y, "cuda"))
            found, expected = (
                to_numpy(fit(host.X[few], host.y[few], device)) for device in ("cuda", "cpu")
            )
            bench.row(case, seconds, correct=np.array_equal(found, expected))


def _cv_scores(options: dict[str, Any], X: Any, y: Any, device: str) -> Any:
    return gpuknn.KNeighborsClassifierCV(device=device, **options).fit(X, y).cv_scores_


def _kept_rows(reducer: Any, X: Any, y: Any, device: str) -> Any:
    model = reducer(device=device)
    model.fit_resample(X, y)
    return model.sample_indices_


def real_embeddings(bench: Bench) -> None:
    """By cosine, so the peers get rows of unit length."""
    bench.table("Real embeddings, k = 10", "set", "rows", "ms", "peers: ms (recall)", "ratio")
    for name in filter(bench.wants, EMBEDDINGS):
        if given := bench.load(name):
            X, queries = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in given[::2])
            split = given._replace(X=cuda_place().put(X), queries=cuda_place().put(queries))
            model = gpuknn.NearestNeighbors(10, metric="cosine").fit(split.X)
            seconds, found = on_gpu(partial(model.kneighbors, split.queries))
            expected = gpuknn.knn(X, queries[:N_CHECKED], 10, metric="cosine", device="cpu")
            rivals = beside_peers(seconds, peers(split, 10, tf32=True), expected)
            cells = name, f"{len(X):,}", 1e3 * seconds, *rivals
            bench.row(*cells, correct=has_same_bits(found, expected))


def half_precision(bench: Bench) -> None:
    bench.table(f"16-bit tensors, gaussian {N_ROWS:,} x 128", "dtype", "bytes a value", "ms")
    for name in filter(bench.wants, ["float16", "bfloat16"] if find_spec("torch") else []):
        torch, split = import_module("torch"), data(gaussian, N_ROWS, 128)[1]
        X, queries = (torch.from_dlpack(rows).to(getattr(torch, name)) for rows in split[::2])
        model = gpuknn.NearestNeighbors(10).fit(X)
        seconds, found = on_gpu(partial(model.kneighbors, queries))
        expected = gpuknn.knn(to_numpy(X), to_numpy(queries[:N_CHECKED]), 10, device="cpu")
        n_bytes = model._state.index.rows.itemsize
        bench.row(name, n_bytes, 1e3 * seconds, correct=has_same_bits(found, expected))


def on_images(bench: Bench) -> None:
    """From the host. Each is checked on 500 queries against the CPU, a learned map by accuracy."""
    bench.table("Methods on images", "case", "fit (s)", "predict (s)", "accuracy", "on the CPU")
    for name, make in [
        ("mnist", partial(gpuknn.LearnedKNNClassifier, random_state=0)),
        ("fashion_mnist", gpuknn.NeighborhoodClassifier),
        ("fashion_mnist", gpuknn.FK3NClassifier),
    ]:
        model = make(device="cuda")
        if bench.wants(case := f"{type(model).__name__}, {name}") and (split := bench.load(name)):
            fitting, _ = on_gpu(partial(model.fit, split.X, split.y))
            predicting, labels = on_gpu(partial(model.predict, split.queries))
            is_learned = isinstance(model, gpuknn.LearnedKNNClassifier)
            few = slice(None if is_learned else 500)
            expected = make(device="cpu").fit(split.X, split.y).predict(split.queries[few])
            ours, theirs = ((each[few] == split.truth[few]).mean() for each in (labels, expected))
            correct = ours > theirs - 0.003 if is_learned else (labels[few] == expected).all()
            bench.row(case, fitting, predicting, float(ours), float(theirs), correct=correct)


def small_batches(bench: Bench) -> None:
    bench.table(
        f"Small batches, gaussian {N_ROWS:,} x 128, k = 10",
        *("case", "kneighbors (ms)", "predict (ms)", "peers: ms (recall)", "ratio"),
    )
    for n_queries in (1, 100, 1000):
        if not bench.wants(case := f"batch of {n_queries:,}"):
            continue
        host, split = data(gaussian, N_ROWS, 128)
        split = split._replace(queries=split.queries[:n_queries])
        model = gpuknn.KNeighborsClassifier(10).fit(split.X, split.y)
        seconds, found = on_gpu(partial(model.kneighbors, split.queries))
        expected = exact(host._replace(queries=host.queries[:n_queries]), 10)
        bench.row(
            case,
            1e3 * seconds,
            1e3 * on_gpu(partial(model.predict, split.queries))[0],
            *beside_peers(seconds, peers(split, 10, tf32=True), expected),
            correct=has_same_bits(found, expected),
        )


def with_fit(bench: Bench) -> None:
    """The peers search but do not vote."""
    bench.table(
        f"fit and predict, gaussian {N_ROWS:,} x 128, {N_QUERIES:,} queries, k = 10",
        *("case", "ms", "peers: ms (recall)", "ratio"),
    )
    for case in filter(bench.wants, ["from the GPU", "from the host"]):
        host, split = data(gaussian, N_ROWS, 128)
        given = host if case.endswith("host") else split
        seconds, labels = on_gpu(partial(_classify, given, "cuda"))
        expected = _classify(host._replace(queries=host.queries[:N_CHECKED]), "cpu")
        bench.row(
            case,
            1e3 * seconds,
            *beside_peers(seconds, peers(given, 10, tf32=True), exact(host, 10)),
            correct=np.array_equal(to_numpy(labels[:N_CHECKED]), expected),
        )


def _classify(split: Split, device: str) -> Any:
    return (
        gpuknn.KNeighborsClassifier(10, device=device).fit(split.X, split.y).predict(split.queries)
    )


_FRESH_PROCESS = """
import sys, time, zlib, numpy as np, gpuknn
rows = np.random.default_rng(0).random((int(sys.argv[1]), 128), np.float32)
model = gpuknn.KNeighborsClassifier(10, device=sys.argv[2])
start = time.perf_counter()
labels = model.fit(rows, np.arange(len(rows)) % 10).predict(rows[:10_000] + 0.1)
print(time.perf_counter() - start, zlib.crc32(labels))
"""


def fresh_processes(bench: Bench) -> None:
    """What `device="auto"` must weigh: starting CUDA, with kernels that are already compiled."""
    bench.table(
        "A process's first fit and predict, 10,000 queries, from the host",
        *("case", "GPU (s)", f"{thread_count(HOST, None)} CPU cores (s)"),
    )
    for n_rows in (2**18, 2**21):
        if bench.wants(case := f"fresh, {n_rows:,} x 128"):
            commands = [
                [sys.executable, "-c", _FRESH_PROCESS, str(n_rows), device]
                for device in ("cuda", "cuda", "cpu")
            ]
            _, on_cuda, on_cpu = (check_output(command).split() for command in commands)
            bench.row(case, float(on_cuda[0]), float(on_cpu[0]), correct=on_cuda[1] == on_cpu[1])


def run(bench: Bench) -> None:
    place = cuda_place()
    print(place.xp.cuda.runtime.getDeviceProperties(place.ordinal)["name"].decode())
    print(f"Host: {thread_count(HOST, None)} cores; CPU kernels {describe_engines()['tuned CPU']}")
    for table in (
        searches, small_batches, with_fit, real_embeddings, half_precision, methods, on_images,
        fresh_processes,
    ):  # fmt: skip
        table(bench)
