"""The array libraries that tests run on, each with an engine that applies to it."""

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
import pytest

import gpuknn
from gpuknn.backend.gpus import cuda_status
from gpuknn.backend.place import place_of, to_numpy


@dataclass(frozen=True)
class Library:
    """Makes arrays of one library, and checks that results come back in it."""

    name: str
    engine: str

    def __str__(self):
        return f"{self.name}-{self.engine}"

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
#: These are handed to NumPy on their way in, and from there on repeat its work.
CONVERTED = [Library("strict", "auto"), Library("torch", "tuned"), Library("jax_x64", "auto")]
#: Narrows `lib` for a test of the internals, or of a method's many cases. The contract suite takes
#: every public method through the converted libraries.
on_computing_libraries = pytest.mark.parametrize(
    "lib", [library for library in LIBRARIES if library not in CONVERTED], ids=str, indirect=True
)
