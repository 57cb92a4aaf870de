"""Fuzzing the loader: `python -m tests.storage.fuzz [CASES] [SEED]`.

A file with changed bytes must give the original answers or be refused. A file with changed values
under right checksums is another model, or none: it must be refused, or else answer or raise, with
no crash. Each must keep to the caps on time and memory.
"""

import argparse
import io
import json
import random
import tempfile
import time
import tracemalloc
import warnings
import zipfile
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np

import gpuknn
from tests.storage.catalog import CASES, answers, saved_file

MAX_SECONDS, MAX_BYTES = 2, 8 * 2**20
_ODD_VALUES = [
    None, True, 0, -1, 1, 2**31, 2**62, 10**30, 0.5, 1e308, "", "gower", "0.npy", "Multiedit", [],
    [[]], [None], {}, {"array": "0.npy"}, {"array": "model.json"}, {"float": "nan"},
    {"float": "inf"}, {"objects": ["a"]}, {"dict": [[[], 1]]}, {"name": "seuclidean"},
]  # fmt: skip


def members(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(files, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def change_bytes(data, rng):
    data = bytearray(data)
    # The directory, at the end, is the part that no checksum covers.
    at = rng.randrange(rng.choice([0, data.index(b"PK\x01\x02")]), len(data))
    size = rng.choice([1, 2, 4, 8, 100])
    match rng.randrange(5):
        case 0:
            data[at] ^= 1 << rng.randrange(8)
        case 1:
            data[at : at + size] = rng.choice([bytes(size), b"\xff" * size, rng.randbytes(size)])
        case 2:
            del data[at : at + size]
        case 3:
            data[at:at] = rng.randbytes(size)
        case 4:
            del data[at:]
    return bytes(data)


def _slots(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from _slots(value[key])


def change_index(data, rng):
    files = members(data)
    index = json.loads(files["model.json"])
    slots = list(_slots(index))
    (holder, key), (other, other_key) = rng.choice(slots), rng.choice(slots)
    if rng.random() < 0.15:
        del holder[key]
    else:
        value = other[other_key] if rng.random() < 0.2 else rng.choice(_ODD_VALUES)
        holder[key] = json.loads(json.dumps(value))
    return zipped(files | {"model.json": json.dumps(index)})


def change_array(data, rng):
    files = members(data)
    name = rng.choice([name for name in files if name.endswith(".npy")])
    array = np.load(io.BytesIO(files[name]))
    if rng.random() < 0.5 and array.size and array.dtype.kind in "iuf":
        value = rng.choice([-1, 0, 31, 2**40, 0.5, 1e300, 1e-320, np.nan, np.inf])
        array = array.astype(np.result_type(array.dtype, np.array(value).dtype))
        array.flat[rng.randrange(array.size)] = value
    else:
        shapes = [array[1:], array[:0], array[::-1], array.T, array[..., None], array[..., :1]]
        array = rng.choice([*shapes, array.astype(str), np.array(7), np.zeros((2**40, 0))])
    return zipped(files | {name: npy(array)})


@cache
def _original(name):
    path, queries = saved_file(name), CASES[name]().queries
    return path.read_bytes(), queries, answers(gpuknn.load(path), queries)


def try_file(path, queries, expected):
    """What became of the file. `expected` is None if it may be another model."""
    try:
        model = gpuknn.load(path)
    except ValueError as error:
        if not str(error).startswith(str(path)):
            raise
        return "refused"
    if expected is not None:
        assert answers(model, queries) == expected
        return "loaded correctly"
    try:
        answers(model, queries)
    except (ValueError, TypeError):
        return "loaded, and refused to answer"
    return "loaded as another model"


def fuzz(n_cases, seed, folder):
    outcomes, path = Counter(), Path(folder, "fuzzed.gpuknn")
    for number in range(n_cases):
        rng = random.Random(f"{seed}/{number}")
        name = rng.choice(sorted(CASES))
        change = rng.choice([change_bytes, change_index, change_array])
        data, queries, expected = _original(name)
        path.write_bytes(change(data, rng))
        tracemalloc.start()
        start = time.process_time()
        try:
            with warnings.catch_warnings(action="ignore"):
                outcome = try_file(path, queries, expected if change is change_bytes else None)
            assert tracemalloc.get_traced_memory()[1] < MAX_BYTES
            assert time.process_time() - start < MAX_SECONDS
        except BaseException as error:
            error.add_note(f"case {number} of seed {seed}: {change.__name__} on {name}")
            raise
        finally:
            tracemalloc.stop()
        outcomes[outcome] += 1
    return outcomes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=int, nargs="?", default=20_000)
    parser.add_argument("seed", type=int, nargs="?", default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(dict(fuzz(arguments.cases, arguments.seed, scratch)))
