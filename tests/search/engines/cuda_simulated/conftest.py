from tests.support.simulated_gpu.fixtures import cupy, interpreted, launched, library, torch_gpu  # noqa: F401
