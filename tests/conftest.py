"""The quick tier, and the fixtures that run a test on every array library and engine."""

import os

# scikit-learn runs its Array API checks only if this is set before SciPy is imported.
os.environ["SCIPY_ARRAY_API"] = "1"

from collections import defaultdict
from pathlib import Path
from zlib import crc32

import numpy as np
import pytest

import gpuknn
from gpuknn.estimators.selection.shrinking import trials
from gpuknn.reduction import quantization
from gpuknn.search.engines.cpu import choice
from tests.support.libraries import LIBRARIES, NARROW_LIBRARIES

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def pytest_addoption(parser):
    parser.addoption(
        "--quick", action="store_true", help="run one case of each test that is not marked slow"
    )


def pytest_collection_modifyitems(config, items):
    if not config.getoption("quick"):
        return
    cases = defaultdict(list)
    for item in items:
        if not item.get_closest_marker("slow"):
            cases[item.nodeid.partition("[")[0]].append(item)
    # A hash of the name spreads the choices over the libraries and models, alike in every run.
    chosen = [each[crc32(name.encode()) % len(each)] for name, each in cases.items()]
    config.hook.pytest_deselected(items=list(set(items) - set(chosen)))
    items[:] = chosen


@pytest.fixture(params=LIBRARIES, ids=str)
def lib(request):
    with request.param.in_use() as library:
        yield library


@pytest.fixture(params=NARROW_LIBRARIES, ids=lambda library: library.name)
def narrow_lib(request):
    with request.param.in_use() as library:
        yield library


@pytest.fixture(params=LIBRARIES + NARROW_LIBRARIES, ids=str)
def any_lib(request):
    """`lib` and `narrow_lib` together, for the contract that every library must meet."""
    with request.param.in_use() as library:
        yield library


@pytest.fixture(params=["portable", "tuned"])
def engine(request):
    """Each CPU engine, for tests too large to repeat on every library."""
    with gpuknn.config_context(engine=request.param, device="cpu"):
        yield request.param


@pytest.fixture(autouse=True)
def _kernels_go_by_the_job_alone(monkeypatch):
    """Else engine="auto" would depend on the cache, and on what earlier tests have loaded."""

    def repays_kernels(_library, job_ns, _is_dry_run):
        return job_ns > choice.WORTH_LOADING_NS

    monkeypatch.setattr(choice, "repays_kernels", repays_kernels)


@pytest.fixture
def returns_of(monkeypatch):
    """`returns_of(module, name)` is a list that collects what that function returns from now on."""

    def watch(module, name):
        results, function = [], getattr(module, name)

        def recording(*arguments, **options):
            results.append(result := function(*arguments, **options))
            return result

        monkeypatch.setattr(module, name, recording)
        return results

    return watch


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data sets are absent")
    return SHARED_DATA


@pytest.fixture
def hasty(monkeypatch):
    """Gives `shrink` one fold, two votes and two steps: the same code, many times sooner."""
    monkeypatch.setattr(trials, "_ENOUGH_JUDGED", 1)
    monkeypatch.setattr(trials, "VOTES", trials.VOTES[:2])
    monkeypatch.setattr(quantization, "N_STEPS", 2)
