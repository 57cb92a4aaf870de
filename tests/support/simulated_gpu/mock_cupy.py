"""A stand-in for CuPy, on NumPy, with two GPUs.

It shows that gpuknn keeps CuPy's rules: no mixing with host arrays, no implicit download, every
call on the current device. It counts waits and logs what streams are asked to do. It says nothing
of CuPy's own kernels, of timing, or of races.
"""

import operator
import threading
from collections import Counter
from importlib.machinery import ModuleSpec
from types import MappingProxyType, ModuleType, SimpleNamespace

import numpy as np

MEMORY = 2**36
# Their results have shapes that depend on the data, so CuPy must wait for them.
WAITING_CALLS = {"nonzero", "flatnonzero", "unique", "bincount", "repeat"}

# They only move bits. All others read float32's subnormal numbers as zero.
MOVING_CALLS = {
    "getitem",
    "setitem",
    "take",
    "view",
    "reshape",
    "copy",
    "ascontiguousarray",
    "concat",
    "concatenate",
}

counts = Counter()
log = []
_current = threading.local()


class Device:
    compute_capability = "90"
    attributes = MappingProxyType({"MultiProcessorCount": 132})
    mem_info = (MEMORY, MEMORY)

    def __init__(self, device=None):
        self.id = getattr(_current, "device", 0) if device is None else int(device)
        self._outer = []

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __enter__(self):
        self._outer.append(Device().id)
        _current.device = self.id
        return self

    def __exit__(self, *_):
        _current.device = self._outer.pop()


class Stream:
    def __init__(self, non_blocking=False, ptr=None):
        self.ptr = id(self) if ptr is None else ptr

    @classmethod
    def from_external(cls, stream):
        return cls(ptr=stream.__cuda_stream__()[1])

    def __enter__(self):
        self._outer, _current.stream = get_current_stream(), self
        return self

    def __exit__(self, *_):
        _current.stream = self._outer

    def record(self):
        return SimpleNamespace(ptr=self.ptr, synchronize=self.synchronize)

    def wait_event(self, event):
        log.append(("order", event.ptr, self.ptr))

    def synchronize(self):
        counts["waits"] += 1
        log.append(("synchronize", self.ptr))


def get_current_stream():
    return getattr(_current, "stream", None) or Stream(ptr=0)


class ndarray:
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, host, device=None):
        self.host, self.device = np.asarray(host), device or Device()
        if self.host.dtype.kind not in "biuf" or not self.host.dtype.isnative:
            raise ValueError(f"Unsupported dtype {self.host.dtype}")

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __reduce__(self):
        return asarray, (self.get(),)

    def __getattr__(self, name):
        value = getattr(self.host, name)
        if name.startswith("_"):
            raise AttributeError(name)
        if callable(value):
            return lambda *args, **kw: _call(getattr(np.ndarray, name), name, self, *args, **kw)
        return ndarray(value, self.device) if name in ("T", "mT") else value

    @property
    def data(self):
        return SimpleNamespace(ptr=self.host.ctypes.data)

    def get(self):
        counts["waits"] += 1
        counts["downloaded"] += self.nbytes
        return self.host.copy()

    def set(self, host, stream):
        assert (host.shape, host.dtype) == (self.shape, self.dtype)
        assert self.flags.c_contiguous
        _on_host(self)[...] = host
        log.append(("upload", host.nbytes, stream.ptr))

    def tolist(self):
        return self.get().tolist()

    def __len__(self):
        return len(self.host)

    def __getitem__(self, key):
        parts = key if isinstance(key, tuple) else (key,)
        arrays = [part for part in parts if isinstance(part, ndarray)]
        if not arrays:  # a view, which needs no kernel
            return ndarray(self.host[_on_host(key)], self.device)
        counts["waits"] += any(array.dtype == bool for array in arrays)
        return _call(operator.getitem, "getitem", self, key)

    def __setitem__(self, key, value):
        _call(operator.setitem, "setitem", self, key, value)


def _on_host(value):
    if isinstance(value, ndarray):
        if value.device != Device():
            raise ValueError(f"The array is on GPU {value.device.id}, not on the current one.")
        return value.host
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type numpy.ndarray")
    return type(value)(map(_on_host, value)) if type(value) in (list, tuple) else value


def _on_device(value):
    if isinstance(value, list | tuple):
        return tuple(map(_on_device, value))  # CuPy's tuples have no field names
    return ndarray(value) if isinstance(value, np.ndarray | np.generic) else value


def _flushed(value):
    if isinstance(value, np.ndarray) and value.dtype == np.float32:
        is_subnormal = (value != 0) & (abs(value) < np.finfo(np.float32).smallest_normal)
        return np.where(is_subnormal, value * 0, value) if is_subnormal.any() else value
    return value


def _call(function, name, *args, **kwargs):
    counts["calls"] += 1
    counts["waits"] += name in WAITING_CALLS
    with np.errstate(all="ignore"):
        on_host = _on_host(args)
        is_duplicate = name == "astype" and args[0].dtype == kwargs.get("dtype", args[-1])
        if not (is_duplicate or name in MOVING_CALLS):
            on_host = map(_flushed, on_host)
        result = function(*on_host, **{key: _on_host(v) for key, v in kwargs.items()})
    if name == "empty":
        result.reshape(-1).view(np.uint8)[...] = 0x55
    is_same = args and isinstance(args[0], ndarray) and result is args[0].host
    return args[0] if is_same else _on_device(result)


def _forward(function, name):
    return lambda *args, **kwargs: _call(function, name, *args, **kwargs)


_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
for _name in [
    *(prefix + name for name in _ARITHMETIC.split() for prefix in ("", "r", "i")),
    *("lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert"),
]:
    setattr(ndarray, f"__{_name}__", _forward(getattr(np.ndarray, f"__{_name}__"), _name))
for _kind in (bool, int, float):
    setattr(ndarray, f"__{_kind.__name__}__", lambda self, kind=_kind: kind(self.get()))


def array(data, dtype=None, copy=True):
    if isinstance(data, ndarray) and data.device == Device():
        return data.astype(dtype or data.dtype, copy=bool(copy))
    if isinstance(data, ndarray):
        return ndarray(np.array(data.host, dtype))
    result = ndarray(np.array(data, dtype))
    log.append(("upload", result.nbytes, get_current_stream().ptr))
    return result


def asarray(data, dtype=None):
    return array(data, dtype, copy=False)


def _module(name, mirrored=None, **members):
    module = ModuleType(name)
    module.__spec__, module.__path__ = ModuleSpec(name, None), []
    for key in getattr(mirrored, "__all__", ()):
        value = vars(mirrored).get(key)
        if value is not None and not isinstance(value, ModuleType) and not key.startswith("_"):
            is_function = callable(value) and not isinstance(value, type)
            setattr(module, key, _forward(value, key) if is_function else value)
    vars(module).update(members)
    return module


pool = SimpleNamespace(get_limit=lambda: 0, used_bytes=lambda: 0, free_bytes=lambda: 0)
cuda = _module(
    "cupy.cuda",
    Device=Device,
    Stream=Stream,
    get_current_stream=get_current_stream,
    runtime=SimpleNamespace(getDeviceCount=lambda: 2),
)
linalg, fft = _module("cupy.linalg", np.linalg), _module("cupy.fft", np.fft)
cupy = _module(
    "cupy",
    np,
    **{name: globals()[name] for name in ("ndarray", "array", "asarray", "cuda", "linalg", "fft")},
    fuse=lambda function: function,
    asnumpy=lambda data: data.get(),
    get_default_memory_pool=lambda: pool,
)
cupy.add.at = _forward(np.add.at, "add.at")
MODULES = {
    module.__name__: module
    for module in (
        cupy,
        cuda,
        linalg,
        fft,
        _module("cupy.cuda.device", Device=Device),
        _module("cupyx", empty_pinned=np.empty),
    )
}
