"""Lets torch's CPU tensors stand in for CUDA ones, with a stand-in for NVIDIA's driver.

The driver's calls are C function pointers with the prototypes of `cuda.h`, so gpuknn's arguments
really pass through ctypes. It says nothing of torch's CUDA kernels, of timing, or of races.
"""

import ctypes
from collections import namedtuple
from contextlib import ExitStack, contextmanager
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_uint, c_void_p
from types import SimpleNamespace
from unittest.mock import patch

from gpuknn.backend import driver, gpus
from gpuknn.backend.place import Place, place_of

# Handles that need all 64 bits.
CONTEXT, MODULE, FUNCTION, STREAM = (2**40 + number for number in range(4))
INVALID_VALUE, INVALID_CONTEXT = 1, 201
Launch = namedtuple("Launch", "grid block shared_bytes stream parameters")
_OUT = POINTER(c_void_p)


class Driver:
    """Keeps the driver's rules on contexts and shared memory, and hands launches to `on_launch`."""

    def __init__(self):
        self.contexts, self.allowed_bytes, self.name = [], 48 * 1024, None
        self.on_launch = lambda launch: None
        for name, function, arguments in [
            ("cuGetErrorString", self.error_string, [c_int, POINTER(c_char_p)]),
            ("cuDeviceGet", self.device, [POINTER(c_int), c_int]),
            ("cuDevicePrimaryCtxRetain", self.retain, [_OUT, c_int]),
            ("cuCtxPushCurrent_v2", self.push, [c_void_p]),
            ("cuCtxPopCurrent_v2", self.pop, [_OUT]),
            ("cuModuleLoadData", self.load, [_OUT, c_void_p]),
            ("cuModuleGetFunction", self.function, [_OUT, c_void_p, c_char_p]),
            ("cuFuncSetAttribute", self.set_attribute, [c_void_p, c_int, c_int]),
            ("cuLaunchKernel", self.launch, [c_void_p, *7 * [c_uint], c_void_p, _OUT, _OUT]),
        ]:
            setattr(self, name, CFUNCTYPE(c_int, *arguments)(function))

    def error_string(self, status, text):
        text[0] = b"invalid argument" if status == INVALID_VALUE else b"invalid device context"
        return 0

    def device(self, device, ordinal):
        device[0] = ordinal
        return 0

    def retain(self, context, _device):
        context[0] = CONTEXT
        return 0

    def push(self, context):
        self.contexts.append(context)
        return 0

    def pop(self, context):
        context[0] = self.contexts.pop()
        return 0

    def _status(self, is_valid):
        return INVALID_CONTEXT if self.contexts != [CONTEXT] else 0 if is_valid else INVALID_VALUE

    def load(self, module, image):
        module[0] = MODULE
        return self._status(ctypes.string_at(image, 4) == b"\x7fELF")

    def function(self, function, module, name):
        function[0], self.name = FUNCTION, name.decode()
        return self._status(module == MODULE)

    def set_attribute(self, function, attribute, value):
        self.allowed_bytes = max(self.allowed_bytes, value)
        return self._status((function, attribute) == (FUNCTION, 8) and value <= 227 * 1024)

    def launch(self, function, *arguments):
        *sizes, shared_bytes, stream, parameters, extra = arguments
        self.on_launch(Launch(tuple(sizes[:3]), tuple(sizes[3:]), shared_bytes, stream, parameters))
        return self._status(
            function == FUNCTION and shared_bytes <= self.allowed_bytes and not extra
        )


@contextmanager
def pretending(torch):
    """While this lasts, there is one H100, and every tensor counts as being on it."""
    cuda, place, name = torch.cuda, place_of(torch.zeros(1)), Place.name.func
    stream = SimpleNamespace(cuda_stream=STREAM, synchronize=lambda: None)
    gpu, fake = SimpleNamespace(major=9, minor=0, multi_processor_count=132), Driver()
    with ExitStack() as stack:
        for owner, attribute, value in [
            (Place, "name", property(lambda self: "cuda:0" if self.is_torch else name(self))),
            (gpus, "_torch_gpu", lambda _ordinal: place),
            (gpus, "_is_cuda_build", lambda _spec: True),
            (ctypes, "CDLL", _loading(fake)),
            (torch.version, "cuda", "13.0"),
            (cuda, "device_count", lambda: 1),
            (cuda, "current_stream", lambda _gpu: stream),
            (cuda, "get_device_properties", lambda _gpu: gpu),
            (cuda, "mem_get_info", lambda _gpu: (2**36, 2**36)),
            (cuda, "memory_reserved", lambda _gpu: 0),
            (cuda, "memory_allocated", lambda _gpu: 0),
        ]:
            stack.enter_context(patch.object(owner, attribute, value))
        driver.library.cache_clear()
        stack.callback(driver.library.cache_clear)
        yield SimpleNamespace(driver=fake, gpu=gpu)


def _loading(fake, load=ctypes.CDLL):
    return lambda name, *a, **k: (
        fake if name in ("libcuda.so.1", "nvcuda.dll") else load(name, *a, **k)
    )
