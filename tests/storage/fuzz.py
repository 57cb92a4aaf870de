"""Fuzzing the loader: `python -m tests.storage.fuzz [CASES] [SEED] [MODEL ...]`.

A file with changed bytes must give the original answers or be refused. A file with changed values
under right checksums is another model, or none: it must be refused, or else work in every method,
or say itself why it cannot. Each must keep to the caps on time and memory.
"""

import argparse
import io
import json
import random
import re
import tempfile
import time
import traceback
import tracemalloc
import warnings
import zipfile
from collections import Counter
from functools import cache, partial
from pathlib import Path

import numpy as np

import gpuknn
from tests.storage.catalog import CASES, answers, saved_file

MAX_SECONDS, MAX_BYTES = 2, 8 * 2**20
#: scikit-learn words the errors about column names.
_OWN_WORDS = re.compile(rf"{re.escape(gpuknn.__path__[0])}|sklearn.utils.validation")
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
        if type(holder[key]) in (int, float) and rng.random() < 0.5:
            value = rng.choice([holder[key] + 1, holder[key] - 1, holder[key] * 1000, -holder[key]])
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
        shapes = [np.full_like(array, array.flat[0] if array.size else 0), np.concat([array] * 2)]
        shapes += [array[1:], array[:0], array[::-1], array.T, array[..., None], array[..., :1]]
        array = rng.choice([*shapes, array.astype(str), np.array(7), np.zeros((2**40, 0))])
    return zipped(files | {name: npy(array)})


@cache
def _original(name):
    path, queries = saved_file(name), CASES[name]().queries
    return path.read_bytes(), queries, answers(gpuknn.load(path), queries)


def _in_service(model, queries):
    """The calls that read a model's ids, groups and calibration, or build on them."""
    ids = model.ids_[:7] if model.ids_.size > 7 else model.ids_[:0]
    yield lambda: model.explain(queries, among=ids)
    yield lambda: model.explain(queries, within="p")
    yield lambda: model.get_rows(ids[1:3])
    yield lambda: model.remove(ids[:2]).kneighbors(queries, 1)


def use(model, queries):
    """Call every kind of method. Each must work, or refuse in gpuknn's own words."""

    def check_answers():
        for shares in answers(model, queries).get("predict_proba", ()):
            assert (np.array(shares) >= 0).all()
            assert (np.sum(shares, axis=1) <= 1 + 1e-6).all()

    calls = [check_answers, lambda: gpuknn.save(model, io.BytesIO())]
    for name in ("predict_set", "score_samples"):
        calls += [partial(getattr(model, name), queries)] if hasattr(model, name) else []
    # A file may declare any number of rows of weight zero, and `ids_` lists them all.
    if hasattr(model, "remove") and hasattr(model, "kneighbors") and model._state.n_given < 10**4:
        calls += _in_service(model, queries)
    for call in calls:
        try:
            call()
        except (ValueError, TypeError) as error:
            origin = traceback.extract_tb(error.__traceback__)[-1]
            if not (_OWN_WORDS.search(origin.filename) and origin.line.startswith("raise")):
                raise
            if call is check_answers:
                return "loaded, and refused to answer"
    return "loaded as another model"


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
    return use(model, queries)


def fuzz(n_cases, seed, folder, names=CASES):
    outcomes, path = Counter(), Path(folder, "fuzzed.gpuknn")
    for number in range(n_cases):
        rng = random.Random(f"{seed}/{number}")
        name = rng.choice(sorted(names))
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
    parser.add_argument("models", nargs="*", default=CASES, help="names from the catalog")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(dict(fuzz(arguments.cases, arguments.seed, scratch, arguments.models)))
