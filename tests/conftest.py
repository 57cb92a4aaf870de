"""The `lib` fixture, which runs a test on every array library and each engine that applies."""

import os

# scikit-learn runs its Array API checks only if this is set before SciPy is imported.
os.environ["SCIPY_ARRAY_API"] = "1"

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import gpuknn
from gpuknn.backend.gpus import cuda_status
from gpuknn.backend.place import place_of, to_numpy
from gpuknn.search.engines.cpu import choice

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@dataclass(frozen=True)
class Library:
    """Makes arrays of one library, and checks that results come back in it."""

    name: str
    engine: str

    def __call__(self, values, dtype=None):
        array = self.rounded(np.array(values, dtype))
        if self.name == "readonly":
            array.flags.writeable = False
        elif self.name.startswith("strict"):
            xp = pytest.importorskip("array_api_strict")
            xp.reset_array_api_strict_flags()  # scikit-learn 1.6 leaves it at an older standard.
            device = xp.Device(self.name.removeprefix("strict").lstrip("_") or "CPU_DEVICE")
            return xp.asarray(array, device=device)
        elif self.name.startswith("jax"):
            return pytest.importorskip("jax.numpy").asarray(array)
        elif self.name == "torch_cuda":
            torch = pytest.importorskip("torch")
            if not torch.cuda.is_available():
                pytest.skip("this build of torch has no CUDA")
            return torch.asarray(array, device="cuda")
        elif self.name != "numpy":
            return pytest.importorskip(self.name).asarray(array)
        return array

    def rounded(self, array):
        """A NumPy array in the widest such type that the device has."""
        is_lacking = array.dtype.name in LACKING.get(self.name, ())
        return array.astype(f"{array.dtype.kind}4") if is_lacking else array

    @contextmanager
    def in_use(self):
        with gpuknn.config_context(engine=self.engine), ExitStack() as stack:
            if self.name.startswith("jax"):
                stack.enter_context(pytest.importorskip("jax").enable_x64(self.name == "jax_x64"))
            yield self

    def back(self, result):
        assert place_of(result) == place_of(self([0]))
        return to_numpy(result)


LIBRARIES = [
    Library("numpy", "tuned"),
    Library("numpy", "portable"),
    Library("readonly", "auto"),
    Library("strict", "auto"),
    Library("strict_device1", "portable"),
    Library("torch", "portable"),
    Library("torch", "tuned"),
    Library("jax_x64", "auto"),
]
#: The types that some devices lack. Answers there are rounded, so they have a fixture of their own.
LACKING = {
    "jax": ("float64", "int64", "uint64"),
    "strict_no_x64": ("float64", "int64", "uint64"),
    "strict_no_float64": ("float64",),
}
NARROW_LIBRARIES = [Library(name, "auto") for name in LACKING]
if cuda_status()[0]:
    LIBRARIES += [
        Library("cupy", "portable"),
        Library("cupy", "tuned"),
        Library("torch_cuda", "auto"),
    ]


@pytest.fixture(params=LIBRARIES, ids=lambda library: f"{library.name}-{library.engine}")
def lib(request):
    with request.param.in_use() as library:
        yield library


@pytest.fixture
def computing_lib(lib):
    """`lib`, for tests of the internals, which never see an immutable array."""
    if not place_of(lib([0])).can_compute:
        pytest.skip("this library's arrays are computed on in NumPy")
    return lib


@pytest.fixture(params=NARROW_LIBRARIES, ids=lambda library: library.name)
def narrow_lib(request):
    with request.param.in_use() as library:
        yield library


@pytest.fixture(
    params=LIBRARIES + NARROW_LIBRARIES, ids=lambda library: f"{library.name}-{library.engine}"
)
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

    def repays_kernels(_library, job_ns, earlier_ns, _is_forecast):
        return job_ns + earlier_ns > choice.WORTH_LOADING_NS

    monkeypatch.setattr(choice, "repays_kernels", repays_kernels)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data sets are absent")
    return SHARED_DATA
