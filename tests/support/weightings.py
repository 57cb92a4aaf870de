"""Each weighting as a literal function of one query's distances."""

import math

WEIGHTINGS = {
    "uniform": lambda ds: [1.0 for _ in ds],
    "distance": lambda ds: [float(d == 0) if ds[0] == 0 else 1 / d for d in ds],
    "dudani": lambda ds: [(ds[-1] - d) / (ds[-1] - ds[0]) if ds[-1] > ds[0] else 1.0 for d in ds],
    "softmax": lambda ds: [math.exp((ds[0] - d) / (ds[-1] or 1) * 8) for d in ds],
    "function": lambda ds: [1 / (1 + d) for d in ds],
}


def weights_named(name):
    return (lambda distances: 1 / (1 + distances)) if name == "function" else name
