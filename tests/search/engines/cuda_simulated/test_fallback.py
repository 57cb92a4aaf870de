"""The first-use check, what follows when it fails, and where `device="auto"` then computes."""

import os
import re
import sys
from unittest.mock import patch

import numpy as np
import pytest

import gpuknn
from gpuknn.backend import gpus, ops
from gpuknn.backend.place import HOST
from gpuknn.metrics import make_metric
from gpuknn.search.engines.choose import describe_engines
from gpuknn.search.engines.cuda import choice, health
from gpuknn.search.engines.self_check import SlowEngineWarning
from gpuknn.search.planning import segments
from tests.support import reference
from tests.support.search_cases import random_plan
from tests.support.simulated_gpu import mock_cupy

checked = pytest.importorskip("gpuknn.search.engines.cuda.checked")
launch = pytest.importorskip("gpuknn.search.engines.cuda.launch")
interpreter = pytest.importorskip("tests.support.simulated_gpu.interpreter")

LARGE = (10**6, 128)


@pytest.fixture
def short_checks(interpreted, monkeypatch):
    monkeypatch.setattr(checked, "_MOST_TERMS", 1)
    monkeypatch.setattr(checked, "_FEWEST_QUERIES", 1)


def trust_the_gpu():
    """Leave out the check that comes before any particular search."""
    place = gpus.cuda_place()
    health.problems[place.xp, place.name] = ""


def spoil(monkeypatch, fault):
    """Call `fault(kernel's name, variant, arguments by name)` after each launch."""
    interpret = interpreter.interpret

    def spoilt(kernel, variant, grid, values):
        interpret(kernel, variant, grid, values)
        kinds = zip(kernel.arg_names, variant.arguments, strict=False)
        names = [name for name, (kind, _) in kinds if kind != "constexpr"]
        fault(kernel.__name__, dict(variant.constants), dict(zip(names, values, strict=True)))

    monkeypatch.setattr(interpreter, "interpret", spoilt)


def last_bit(name, _constants, given):
    if name == "refine":
        given["best_rdist"].host[:, -1] *= 1 + 2.0**-52


def lost_hits(name, _constants, given):
    if name == "screen":
        given["bitmasks"].host[...] &= 0x0F0F0F0F


def cannot_launch(name, _constants, _given):
    if name == "screen":
        raise RuntimeError("too many resources requested")


@pytest.mark.slow
def test_sound_kernels_pass_and_info_says_so_for_each_gpu(short_checks, interpreted):
    lines = describe_engines()
    for gpu in ("cuda:0", "cuda:1"):
        assert lines[f"tuned {gpu}"] == "Triton on CuPy, sm_90; agrees with the portable engine"
    assert interpreted.count("refine") >= 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("metric", "dtype", "k", "seed"),
    [("euclidean", np.uint8, 2, 0), ("cosine", np.float32, 2, 1), ("seuclidean", float, 2, 2)],
)
def test_a_search_runs_only_binaries_that_were_checked(
    short_checks, monkeypatch, metric, dtype, k, seed
):
    trust_the_gpu()
    rng, used, is_checking = np.random.default_rng(seed), {True: set(), False: set()}, [False]
    loaded, check = launch._loaded, checked.check

    def noting(kernel, variant, *rest):
        used[is_checking[0]].add((kernel.__name__, variant))
        return loaded(kernel, variant, *rest)

    def checking(*arguments):
        is_checking[0] = True
        check(*arguments)
        is_checking[0] = False

    monkeypatch.setattr(checked, "check", checking)
    monkeypatch.setattr(
        segments, "choose_plan", lambda *job: random_plan(np.random.default_rng(seed))(*job)
    )
    monkeypatch.setattr(
        "gpuknn.search.engines.cuda.engine._AMPLE_PROGRAMS", 2
    )  # Two queries are many.
    X, queries = (rng.random((140, 40)) * 99).astype(dtype), rng.random((2, 40)) * 99
    model = gpuknn.NearestNeighbors(metric=metric).fit(X)
    with patch.object(launch, "_loaded", noting):
        model.kneighbors(queries, k)
        assert {name for name, _ in used[False]} == {"pack", "screen", "refine"}
        assert used[False] <= used[True]
        used[True].clear()
        model.kneighbors(queries, k)
    assert not used[True]


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_what_a_metric_has_learnt_cannot_fail_the_check(short_checks, rng, metric):
    trust_the_gpu()
    X = 1e-153 * rng.normal(size=(50, 3))  # These weights would overflow on ordinary rows.
    found = gpuknn.knn(X, X[:1], 3, metric=metric)
    np.testing.assert_array_equal(found, gpuknn.knn(X, X[:1], 3, metric=metric, device="cpu"))


@pytest.mark.parametrize("is_first", [True, False], ids=["first use", "later variant"])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (last_bit, "where the portable engine gives"),
        (lost_hits, "where the portable engine gives"),
        (cannot_launch, "'screen' cannot be compiled or launched.*too many resources"),
    ],
)
def test_faulty_kernels_warn_once_and_change_no_answer(
    short_checks, monkeypatch, rng, fault, cause, is_first
):
    if not is_first:
        trust_the_gpu()
    spoil(monkeypatch, fault)
    X, queries = rng.normal(size=(300, 20)), rng.normal(size=(30, 20))
    with gpuknn.config_context(engine="auto"):
        model = gpuknn.NearestNeighbors().fit(X)
        with pytest.warns(SlowEngineWarning, match=f"cannot run on cuda:0: .*{cause}") as caught:
            answers = [model.kneighbors(queries), gpuknn.knn(X, queries, 5)]
    assert (len(caught), model.engine_) == (1, "portable")
    np.testing.assert_array_equal(answers, 2 * [reference.knn(X, queries, 5)])
    assert re.search(f"unavailable: .*{cause}", health._describe(0))
    with pytest.raises(RuntimeError, match=f"{cause}.*engine='auto'"):
        gpuknn.knn(X, queries, 5)


@pytest.mark.parametrize("seed", range(3))
def test_a_launch_that_fails_after_the_check_falls_back_under_any_plan(launched, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(segments, "choose_plan", random_plan(rng))
    X, queries = (rng.normal(size=(n, 40)) / np.arange(1, 41) for n in (300, 2))
    with gpuknn.config_context(engine="auto"):
        model = gpuknn.NearestNeighbors().fit(X)
    expected = model.kneighbors(queries)
    spoil(monkeypatch, cannot_launch)
    with pytest.warns(SlowEngineWarning, match="too many resources"):
        np.testing.assert_array_equal(model.kneighbors(queries), expected)


@pytest.mark.parametrize(
    ("owner", "name", "value", "reason"),
    [
        (mock_cupy.Device, "compute_capability", "75", "Ampere GPU or later .* is sm_75"),
        (health, "find_spec", lambda _name: None, "Triton is not installed"),
        (checked, "check_first_use", None, r"their check failed \(TypeError"),
    ],
)
def test_kernels_that_cannot_run_say_why(launched, monkeypatch, owner, name, value, reason):
    monkeypatch.setattr(owner, name, value)
    assert re.search(f"unavailable: .*{reason}", describe_engines()["tuned cuda:0"])
    with pytest.raises(RuntimeError, match=reason):
        gpuknn.knn(np.eye(3), k=1)
    with gpuknn.config_context(engine="auto"), pytest.warns(SlowEngineWarning, match=reason):
        assert gpuknn.NearestNeighbors().fit(np.eye(3)).engine_ == "portable"


def chosen(shape=LARGE, metric="euclidean", cores=8, engine="auto"):
    with gpuknn.config_context(engine=engine):
        return (choice.faster_gpu(shape, make_metric(metric), cores) or HOST).name


@pytest.mark.parametrize(
    ("shape", "metric", "expected"),
    [
        *((LARGE, name, "cuda:0") for name in ("euclidean", "cosine", "seuclidean", "mahalanobis")),
        *((LARGE, name, "cpu") for name in ("manhattan", "chebyshev", "jaccard", "gower")),
        ((10**8, 3), "euclidean", "cpu"),
        ((10**4, 128), "euclidean", "cpu"),
    ],
)
def test_auto_takes_a_gpu_for_large_sets_that_the_kernels_serve(launched, shape, metric, expected):
    assert chosen(shape, metric, cores=256) == expected


def test_auto_judges_a_shard_by_the_whole_set(launched):
    with choice.as_part_of(2**25):
        assert gpuknn.NearestNeighbors(device="auto").fit(np.eye(16)).device_ == "cuda:0"
    assert gpuknn.NearestNeighbors(device="auto").fit(np.eye(16)).device_ == "cpu"


@pytest.mark.parametrize(
    ("architecture", "tf32", "cores", "expected"),
    [
        ("90", "0", 8, "cuda:0"),
        ("90", "0", 64, "cpu"),
        ("90", "1", 8, "cuda:0"),
        ("89", "0", 8, "cuda:0"),
        ("89", "1", 2, "cpu"),  # float64 on a consumer card
    ],
)
def test_without_kernels_auto_takes_the_faster_device(
    launched, monkeypatch, architecture, tf32, cores, expected
):
    monkeypatch.setattr(health, "find_spec", lambda _name: None)
    monkeypatch.setattr(mock_cupy.Device, "compute_capability", architecture)
    monkeypatch.setenv("CUPY_TF32", tf32)
    with pytest.warns(SlowEngineWarning, match="Triton is not installed"):
        assert chosen(cores=cores) == expected
    assert chosen(cores=cores, engine="tuned") == "cpu"


def test_each_gpu_is_probed_for_itself(launched, monkeypatch):
    empty, full = mock_cupy.cupy.empty, {0}

    def allocate(*arguments, **options):
        if mock_cupy.Device().id in full:
            raise MemoryError("out of memory")
        return empty(*arguments, **options)

    monkeypatch.setattr(mock_cupy.cupy, "empty", allocate)
    monkeypatch.setattr(
        "array_api_compat.cupy.empty", lambda shape, dtype, device: allocate(shape, dtype)
    )
    assert gpuknn.knn(np.eye(2), k=1, device="cuda:1")[1].tolist() == [[1], [0]]
    with pytest.raises(RuntimeError, match=r"cannot compute on cuda:0 \(out of memory\)"):
        gpuknn.knn(np.eye(2), k=1, device="cuda:0")
    with pytest.warns(SlowEngineWarning, match="uses the CPU, because .*out of memory"):
        assert chosen() == "cpu"
    lines = describe_engines()
    assert ["unavailable" in lines[f"tuned cuda:{gpu}"] for gpu in (0, 1)] == [True, False]
    full.clear()
    assert chosen() == "cuda:0"


@pytest.mark.parametrize("switch", ["CUPY_TF32", "NVIDIA_TF32_OVERRIDE"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_tf32_changes_no_answer(cupy, monkeypatch, rng, switch, metric):
    def in_tf32(product):
        def cut(array):
            is_float32 = array.dtype == np.float32
            return (array.view(np.int32) & -(2**13)).view(np.float32) if is_float32 else array

        return lambda a, b, **options: product(cut(a), cut(b), **options)

    monkeypatch.setenv(switch, "1")
    monkeypatch.setattr(mock_cupy.ndarray, "__matmul__", in_tf32(mock_cupy.ndarray.__matmul__))
    monkeypatch.setattr("array_api_compat.cupy.vecdot", in_tf32(cupy.vecdot))
    X = rng.choice([-1, 1], (3000, 1)) + 0.003 * rng.normal(size=(3000, 16))
    X = X.astype(np.float32)
    assert not ops.float32_products_are_ieee(gpus.cuda_place())
    found = gpuknn.knn(X, X[:50], 5, metric=metric, device="cuda")
    np.testing.assert_array_equal(found, reference.knn(X, X[:50], 5, metric))


@pytest.mark.parametrize("preloaded", ["", "libtcmalloc.so"])
def test_after_tensorflow_triton_binds_to_its_own_llvm_or_is_left_alone(
    cupy, monkeypatch, preloaded
):
    flags, before = [], sys.getdlopenflags()
    monkeypatch.setenv("LD_PRELOAD", preloaded)
    monkeypatch.setitem(sys.modules, "tensorflow", object())
    monkeypatch.delitem(sys.modules, "triton")
    monkeypatch.setattr(health, "import_module", lambda _name: flags.append(sys.getdlopenflags()))
    monkeypatch.setattr(checked, "check_first_use", lambda _place: None)
    assert ("before TensorFlow" in health.engine_problem(gpus.cuda_place())) == bool(preloaded)
    assert flags == ([] if preloaded else [before | os.RTLD_DEEPBIND])
    assert sys.getdlopenflags() == before
