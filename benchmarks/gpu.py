"""The CUDA engines beside torch and flashlib, where those are installed. It needs a GPU.

Unless a table says otherwise, data is already on the GPU and the model is fitted. Each timing
follows a first call, which compiles and prepares.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from importlib import import_module
from importlib.util import find_spec
from itertools import product
from typing import Any
from unittest.mock import patch

import numpy as np

import gpuknn
from gpuknn.backend.devices import cuda_place
from gpuknn.backend.place import to_numpy

from .harness import Bench, Split, embeddings, gaussian, timed

N_ROWS, N_QUERIES, N_CHECKED = 1_000_000, 10_000, 100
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
    return timed(finished, seconds=2.0, most=20)


def torch_knn(X: Any, queries: Any, k: int, tf32: bool) -> Callable[[], Any]:
    torch = import_module("torch")
    offsets = (X * X).sum(dim=1) / -2

    def search() -> Any:
        torch.backends.cuda.matmul.allow_tf32 = tf32
        blocks = queries.split(max(1, TORCH_SCORES // len(X)))
        return torch.cat([torch.addmm(offsets, block, X.T).topk(k).indices for block in blocks])

    return search


def peers(split: Split, k: int, tf32: bool) -> Iterator[tuple[str, Callable[[], Any]]]:
    if find_spec("torch") is None or not (torch := import_module("torch")).cuda.is_available():
        return
    X, queries = torch.from_dlpack(split.X), torch.from_dlpack(split.queries)
    yield f"torch, TF32 {'on' if tf32 else 'off'}", torch_knn(X, queries, k, tf32)
    if tf32 and k == 10 and find_spec("flashlib") is not None:
        yield "flashlib", lambda: import_module("flashlib").flash_knn(queries, X, k)[1]


def exact(host: Split, k: int) -> gpuknn.Neighbors:
    with gpuknn.config_context(engine="auto"):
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
        *("case", "ms", "TFLOP/s", "peers: ms (recall)", "ratio", "target"),
    )
    for make, scale, n_columns, k, engine, target in [
        (gaussian, 1, 128, 10, "tuned", "ratio 2"),
        (gaussian, 1, 128, 200, "tuned", "ratio 1"),
        (gaussian, 1, 128, 4096, "tuned", "ratio 1"),
        (gaussian, 1, 128, 10, "portable", "ratio 0.5"),
        (embeddings, 1, 128, 10, "tuned", "ratio 2"),
        (gaussian, 1, 768, 10, "tuned", "ratio 2"),
        (embeddings, 1, 768, 10, "tuned", "ratio 2"),
        (gaussian, 10, 128, 10, "tuned", "500 TFLOP/s"),
    ]:
        case = f"{make.__name__} {scale * N_ROWS:,} x {n_columns}, k = {k}, {engine}"
        if not bench.wants(case):
            continue
        host, split = data(make, scale * N_ROWS, n_columns)
        with gpuknn.config_context(engine=engine):
            model = gpuknn.NearestNeighbors(k).fit(split.X)
            seconds, found = on_gpu(partial(model.kneighbors, split.queries))
        expected = exact(host, k)
        rivals = {name: on_gpu(search) for name, search in peers(split, k, engine == "tuned")}
        reports = [
            f"{name}: {1e3 * time:.3g} ({recall(indices, expected.indices):.4f})"
            for name, (time, indices) in rivals.items()
        ]
        bench.row(
            case,
            1e3 * seconds,
            2 * N_QUERIES * host.X.size / seconds / 1e12,
            "; ".join(reports) or "none installed",
            min(time for time, _ in rivals.values()) / seconds if rivals else "",
            target,
            correct=has_same_bits(found, expected),
        )


def methods(bench: Bench) -> None:
    """Each is timed on all the rows, and checked against the CPU on a fiftieth of them."""
    bench.table(f"Methods, gaussian {N_ROWS:,} x 128", "case", "s", "target")
    for case, fit in {
        "Wilson editing": partial(_kept_rows, gpuknn.EditedNearestNeighbors),
        "template reduction": partial(_kept_rows, gpuknn.TemplateReduction),
        "choosing k": lambda X, y, device: (
            gpuknn.KNeighborsClassifierCV(device=device).fit(X, y).cv_scores_
        ),
    }.items():
        if bench.wants(case):
            (host, split), few = data(gaussian, N_ROWS, 128), slice(N_ROWS // 50)
            seconds, _ = on_gpu(partial(fit, split.X, split.y, "cuda"))
            found, expected = (
                to_numpy(fit(host.X[few], host.y[few], device)) for device in ("cuda", "cpu")
            )
            bench.row(case, seconds, "3 s", correct=np.array_equal(found, expected))


def _kept_rows(reducer: Any, X: Any, y: Any, device: str) -> Any:
    model = reducer(device=device)
    model.fit_resample(X, y)
    return model.sample_indices_


def whole_calls(bench: Bench) -> None:
    bench.table(f"Classification, gaussian {N_ROWS:,} x 128, k = 10", "case", "ms")
    for case in filter(
        bench.wants, ["from the host, with fit", "one row", "one row from the host"]
    ):
        host, split = data(gaussian, N_ROWS, 128)
        fit = partial(gpuknn.KNeighborsClassifier(10, device="cuda").fit, host.X, host.y)
        if case.startswith("one row"):
            row = (host if case.endswith("host") else split).queries[:1]
            seconds, labels = on_gpu(partial(fit().predict, row))
        else:
            seconds, labels = on_gpu(lambda fit=fit, host=host: fit().predict(host.queries))
        labels = to_numpy(labels[:N_CHECKED])
        on_cpu = gpuknn.KNeighborsClassifier(10, device="cpu").fit(host.X, host.y)
        expected = on_cpu.predict(host.queries[: len(labels)])
        bench.row(case, 1e3 * seconds, correct=np.array_equal(labels, expected))


def tilings(bench: Bench) -> None:
    """The shapes that `choose_tiling` could pick, so that it can be set from measurements."""
    from gpuknn.search.cuda import engine

    bench.table(f"Tilings of the screen, gaussian {N_ROWS:,} rows", "case", "ms")
    shapes = [(128, 4, 2), (128, 4, 3), (128, 8, 2), (128, 8, 3), (256, 8, 3), (256, 16, 3)]
    for (n_columns, depth), (height, warps, stages) in product([(128, 128), (768, 64)], shapes):
        tiling = engine.Tiling(height, depth, warps, stages)
        if not bench.wants(case := f"{n_columns} columns, {tiling}"):
            continue
        host, split = data(gaussian, N_ROWS, n_columns)
        model = gpuknn.NearestNeighbors(10).fit(split.X)
        with patch.object(engine, "choose_tiling", return_value=tiling):
            try:
                seconds, found = on_gpu(partial(model.kneighbors, split.queries))
            except import_module("cupy").cuda.driver.CUDADriverError as error:
                if "INVALID_VALUE" not in str(error):
                    raise
                bench.row(case, "too much shared memory", correct=True)
                continue
        bench.row(case, 1e3 * seconds, correct=has_same_bits(found, exact(host, 10)))


def run(bench: Bench) -> None:
    place = cuda_place()
    print(place.xp.cuda.runtime.getDeviceProperties(place.ordinal)["name"].decode())
    with gpuknn.config_context(engine="tuned"):
        for table in (searches, methods, whole_calls, tilings):
            table(bench)
