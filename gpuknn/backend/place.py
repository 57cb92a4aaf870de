"""Where an array lives (a library and one of its devices), and moving arrays between places."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from typing import Any, TypeAlias

import array_api_compat as compat
import numpy as np

from . import streams

Array: TypeAlias = Any
Namespace: TypeAlias = Any

_NUMPY_TYPES = np.ndarray | np.generic


@dataclass(frozen=True)
class Place:
    """An array library and a device. Arrays made through it land on that device."""

    xp: Namespace
    device: Any

    def __reduce__(self) -> tuple[Any, ...]:
        # CuPy and JAX unpickle arrays onto the current device, wherever they were.
        follows_arrays = self.is_cupy or compat.is_jax_namespace(self.xp)
        return _unpickle_place, (self.xp.__name__, None if follows_arrays else self.device)

    @cached_property
    def is_numpy(self) -> bool:
        return self.xp is np

    @cached_property
    def is_cupy(self) -> bool:
        return compat.is_cupy_namespace(self.xp)

    @cached_property
    def is_torch(self) -> bool:
        return compat.is_torch_namespace(self.xp)

    @cached_property
    def name(self) -> str:
        """ "cpu", "cuda:N", or the library's own name for another kind of device."""
        if self.is_cupy:
            return f"cuda:{self.device.id}"
        name = str(self.device)
        return "cpu" if "cpu" in name.lower() else name

    @property
    def is_cuda(self) -> bool:
        return self.name.startswith("cuda")

    @property
    def ordinal(self) -> int:
        """The number of the GPU."""
        return int(self.name.removeprefix("cuda:"))

    @cached_property
    def _dtypes(self) -> dict[str, Any]:
        return self.xp.__array_namespace_info__().dtypes(device=self.device)

    @property
    def has_float64(self) -> bool:
        return self.is_numpy or self.is_cupy or "float64" in self._dtypes

    @cached_property
    def can_compute(self) -> bool:
        """Whether arrays here can be written to, and hold 64-bit numbers. Others use the CPU."""
        if self.is_numpy or self.is_cupy:
            return True
        has_64_bits = {"float64", "int64"} <= self._dtypes.keys()
        return has_64_bits and compat.is_writeable_array(self.empty(0, self.xp.bool))

    def holds(self, host: np.ndarray) -> bool:
        """Whether `put` would keep every value of a NumPy array exactly."""
        if self.is_numpy:
            return True
        if host.dtype.kind not in "biuf":
            return False
        with np.errstate(over="ignore"):
            return bool((host.astype(self._dtype_for(host.dtype), copy=False) == host).all())

    def _dtype_for(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        """`dtype` or, if this device lacks that 64-bit type, its 32-bit form."""
        is_lacking = dtype.itemsize == 8 and not self.is_cupy and dtype.name not in self._dtypes
        return np.dtype(f"{dtype.kind}4") if is_lacking else dtype

    def _narrowed(self, host: np.ndarray) -> np.ndarray:
        """`host` in a dtype of this device. Floats may be rounded, but no value may be lost."""
        if (dtype := self._dtype_for(host.dtype)) == host.dtype:
            return host
        with np.errstate(over="ignore"):
            narrow = host.astype(dtype)
        is_lost = np.isinf(narrow) != np.isinf(host) if dtype.kind == "f" else narrow != host
        if is_lost.any():
            raise OverflowError(
                f"The result {host[is_lost][0]} does not fit {dtype}, the widest such type on the "
                f"device {self.device}. Pass NumPy arrays, or turn on the library's 64-bit types."
            )
        return narrow

    def active(self) -> AbstractContextManager[Any]:
        """A context to compute in: CuPy runs every call on its current device and stream."""
        if self.is_torch and (self.is_cuda or self.name == "cpu"):
            # The caller's autocast would round float32 products to 16 bits.
            return import_module("torch").autocast(self.device.type, enabled=False)
        return streams.on_callers_stream(self.device.id) if self.is_cupy else nullcontext()

    def wait(self) -> None:
        """Return once queued work is done, so that any stream may use what it made."""
        if self.is_cupy:
            with self.active():
                self.xp.cuda.get_current_stream().synchronize()
        elif self.is_torch and self.is_cuda:
            import_module("torch").cuda.current_stream(self.device).synchronize()

    def put(self, array: Array) -> Array:
        """`array` in this place, without a copy where the two can share memory."""
        if self.is_numpy:
            return to_numpy(array)
        source = place_of(array)
        if source == self and is_bfloat16_tensor(array):
            return array.detach()
        if source.is_torch:
            array = _plain_tensor(array)
        if source == self:
            return array
        if source.is_cuda and self.is_cuda:
            return self._from_gpu(array, source)
        host = to_numpy(array)
        if self.is_cupy:
            with self.active():
                return streams.upload(host)
        host = self._narrowed(host)
        # torch takes neither read-only nor reversed nor big-endian memory.
        needs: Any = ["C", "W"] if self.is_torch else ["C"]
        host = np.require(host, streams.native(host.dtype), needs)
        return self.xp.asarray(host, device=self.device)

    def _from_gpu(self, array: Array, source: "Place") -> Array:
        with source.active():
            if source.is_cupy and min(array.strides, default=0) < 0:
                array = array.copy()  # torch has no reversed views
            # DLPack orders the consumer's stream after the producer's, on the same GPU.
            shared = array if source.xp is self.xp else self.xp.from_dlpack(array)
        if source.name == self.name:
            return shared
        place_of(shared).wait()
        with self.active():
            moved = compat.to_device(shared, self.device)
            # The source may be freed on return, and its GPU knows nothing of this copy.
            self.wait()
            return moved

    def prefetched(self, parts: Iterable[Array]) -> Iterable[Array]:
        """Host `parts`, ready to `put`: a GPU uploads each during work on the one before."""
        return streams.upload_ahead(iter(parts)) if self.is_cupy else parts

    def arange(self, start: int, stop: int | None = None, step: int = 1) -> Array:
        start, stop = (0, start) if stop is None else (start, stop)
        return self.xp.arange(start, stop, step, dtype=self.xp.int64, device=self.device)

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        return self.xp.empty(shape, dtype=dtype, device=self.device)

    def zeros(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        return self.xp.zeros(shape, dtype=dtype, device=self.device)

    def full(self, shape: int | tuple[int, ...], value: float, dtype: Any) -> Array:
        if not self.is_cupy:
            return self.xp.full(shape, value, dtype=dtype, device=self.device)
        # CuPy's own `full` takes several times as long to get to the same kernel.
        array = self.empty(shape, dtype)
        array.fill(value)
        return array


# NumPy follows the standard itself, and its compatibility wrapper is slow to import and to call.
HOST = Place(np, "cpu")


def _unpickle_place(library: str, device: Any) -> Place:
    xp = import_module(library)
    return place_of(xp.empty(0)) if device is None else Place(xp, device)


def is_foreign_array(data: object) -> bool:
    """Whether `data` is an eager array of a library other than NumPy."""
    return (
        not isinstance(data, _NUMPY_TYPES)
        and compat.is_array_api_obj(data)
        and not compat.is_dask_array(data)
    )


def namespace(array: Array) -> Namespace:
    """The Array API namespace of `array`."""
    return np if isinstance(array, _NUMPY_TYPES) else place_of(array).xp


@cache
def cupy_place(ordinal: int) -> Place:
    """CuPy on one GPU. Making a new `Place` would take as long as launching a kernel."""
    xp = import_module("array_api_compat.cupy")
    return Place(xp, xp.cuda.Device(ordinal))


def place_of(data: object) -> Place:
    """Where `data` lives. Lists, data frames and the like count as NumPy."""
    if isinstance(data, np.ndarray):
        return HOST
    if compat.is_cupy_array(data):
        return cupy_place(data.device.id)  # type: ignore[attr-defined]
    if not is_foreign_array(data):
        return HOST
    return Place(compat.array_namespace(data), compat.device(data))


def is_bfloat16_tensor(array: Array) -> bool:
    """Only torch can compute on these. They reach another library as float32."""
    return compat.is_torch_array(array) and array.dtype == import_module("torch").bfloat16


def _plain_tensor(tensor: Array) -> Array:
    """A torch tensor without its gradient, in a dtype that other libraries have."""
    tensor = tensor.detach()
    is_small_float = tensor.is_floating_point() and tensor.itemsize < 4
    return tensor.float() if is_small_float and str(tensor.dtype) != "torch.float16" else tensor


def to_numpy(array: Array) -> Array:
    """`array` as a NumPy array on the host."""
    if type(array) is np.ndarray:
        return array
    if not is_foreign_array(array):
        return np.asarray(array)
    if compat.is_torch_array(array):
        return _plain_tensor(array).cpu().numpy()
    if compat.is_cupy_array(array):
        with place_of(array).active():
            return array.get()
    xp = namespace(array)
    if compat.is_array_api_strict_namespace(xp):
        array = array.to_device(xp.__array_namespace_info__().default_device())
    host = np.asarray(array)
    # JAX's bfloat16 and 8-bit floats are not NumPy's own types, and float32 holds them all.
    return host if host.dtype.isbuiltin < 2 else host.astype(np.float32)


def computable(array: Array) -> Array:
    """`array` where it is if its library can compute there, and else on the host."""
    place = place_of(array)
    return place.put(array) if place.can_compute else to_numpy(array)
