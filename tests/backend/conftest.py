from tests.support.simulated_gpu.fixtures import cupy, interpreted, launched, library  # noqa: F401
