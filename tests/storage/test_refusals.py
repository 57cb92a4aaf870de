"""Files that are damaged, foreign or too new."""

import io
import json
import pickle
import struct
import zipfile
from functools import reduce
from operator import getitem

import numpy as np
import pytest

import gpuknn
from tests.storage.catalog import QUERIES, VERSION_1, VERSIONS, Y, saved_file
from tests.storage.fuzz import fuzz, members, npy, zipped

GOOD = (VERSION_1 / "classifier.gpuknn").read_bytes()
FILES = members(GOOD)


def with_index(change):
    index = json.loads(FILES["model.json"])
    change(index)
    return zipped(FILES | {"model.json": json.dumps(index)})


def with_rows(data):
    return zipped(FILES | {"0.npy": data})


def with_declared_size(size):
    data = bytearray(GOOD)
    struct.pack_into("<II", data, data.rindex(b"PK\x01\x02") + 20, size, size)
    return bytes(data)


def with_labels(**fields):
    return with_index(lambda index: index["model"]["fitted"]["labels"][0].update(fields))


def with_part(name, path, change):
    """The file of a case, with a new value or a function of the array at a dotted `path`."""
    files = members(saved_file(name).read_bytes())
    index = json.loads(files["model.json"])
    *parents, key = (int(step) if step.isdecimal() else step for step in path.split("."))
    holder = reduce(getitem, parents, index["model"])
    if callable(change):
        member = holder[key]["array"]
        return zipped(files | {member: npy(change(np.load(io.BytesIO(files[member]))))})
    holder[key] = change
    return zipped(files | {"model.json": json.dumps(index)})


CALIBRATION = "fitted.tuning.calibrations.0."
#: Each is well formed, but would give wrong ids, NaN or a bare error.
INCONSISTENT = [
    ("served", "fitted.given.numbers", None, "given, since rows were left out"),
    ("served", "fitted.given.numbers", np.flip, "ascending"),
    ("calibrated", "fitted.row_names.ids", np.zeros_like, "distinct"),
    ("calibrated", "fitted.cv_scores", lambda scores: scores[:0], "a score for each k"),
    ("calibrated", "fitted.tuning.balance", 2**31, "from 0 to 1"),
    ("calibrated", CALIBRATION + "coefficients", lambda c: c + 1000, "a finite floor"),
    ("calibrated", CALIBRATION + "coefficients", lambda c: c * [1, 1, 1, -1], "sharpness above 0"),
    ("calibrated", CALIBRATION + "true_probabilities", lambda p: p + 1, "from 0 to 1"),
    ("calibrated", "parameters.max_neighbors", "x", "max_neighbors must be an integer"),
    ("learned_classifier", "fitted.training_set.judged", np.flip, "ascending"),
    ("named_table", "fitted.table.encoding.categories.0", ["Oslo", "Oslo"], "listed twice"),
]
REFUSED = {
    "empty": (b"", "not a gpuknn model: it is empty"),
    "text": (b"a,b\n1,2\n", "not a gpuknn model"),
    "pickle": (pickle.dumps([1]), "it is a pickle"),
    "npz": (zipped({"X.npy": npy([1])}), "archive without model.json"),
    "other program": (zipped({"model.json": "{}"}), "another program's"),
    "cut short": (GOOD[:-30], "is damaged: its end is missing"),
    "flipped bit": (GOOD.replace(b'"distance"', b'"distanbe"'), "is damaged: Bad CRC"),
    "compressed": (zipped(FILES, zipfile.ZIP_DEFLATED), "compressed"),
    "deep": (zipped({"model.json": "[" * 10**5}), "not JSON"),
    "newer": (with_index(lambda index: index.update(version=4)), "version 4 .* Upgrade"),
    "new kind": (with_index(lambda i: i["model"].update(type="os.system")), "os.system.* Upgrade"),
    "new part": (with_index(lambda i: i["model"]["fitted"].update(bias=1)), "bias.* Upgrade"),
    "new parameter": (with_index(lambda i: i["model"]["parameters"].update(x=1)), "Upgrade"),
    "huge member": (with_declared_size(2**32 - 2), "declares more data than it holds"),
    "huge shape": (
        with_rows(FILES["0.npy"].replace(b"(30, 3), }" + b" " * 10, b"(300000000000, 3), }")),
        r"declares the shape \(300000000000, 3\)",
    ),
    "pickled array": (with_rows(npy(np.array([[{}]]))), "no array of numbers or text"),
    "shared array": (with_labels(weights={"array": "0.npy"}), "used twice"),
    "codes out of range": (
        zipped(FILES | {"2.npy": npy(np.arange(30))}),
        "codes should be below 3",
    ),
    "NaN": (with_rows(npy(np.full((30, 3), np.nan))), "NaN at row 0"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refused_with_the_cause(name, tmp_path):
    data, cause = REFUSED[name]
    (path := tmp_path / "bad.gpuknn").write_bytes(data)
    with pytest.raises(ValueError, match=rf"bad\.gpuknn .*{cause}"):
        gpuknn.load(path)


@pytest.mark.parametrize(("name", "path", "change", "cause"), INCONSISTENT)
def test_parts_that_cannot_be_right_are_refused(name, path, change, cause):
    with pytest.raises(ValueError, match=cause):
        gpuknn.load(io.BytesIO(with_part(name, path, change)))


def test_weights_whose_source_is_gone_do_not_outlast_new_rows():
    """0.2.0 saved such files, if `class_weight` was set to None after `fit`."""
    model = gpuknn.load(io.BytesIO(with_part("served", "fitted.given.sample_weights", None)))
    model.partial_fit(QUERIES[:3], Y[:3], ids=[*"xyz"], groups=[*"ppp"])
    np.testing.assert_allclose(model.explain(QUERIES[:1], among=[*"xyz"])["weight"], [1 / 3] * 3)


def test_damage_is_found_in_mapped_rows_too(tmp_path):
    data = bytearray(GOOD)
    data[GOOD.index(FILES["0.npy"]) + len(FILES["0.npy"]) - 8] ^= 1
    (path := tmp_path / "bad.gpuknn").write_bytes(data)
    with pytest.raises(ValueError, match="Bad CRC"):
        gpuknn.load(path, mmap=True)


@pytest.mark.slow
def test_fuzzed_files(tmp_path):
    outcomes = fuzz(400, 0, tmp_path)
    assert outcomes["refused"] > 200
    assert outcomes["loaded correctly"] > 10


@pytest.mark.slow
def test_fuzzed_files_of_version_3(tmp_path):
    outcomes = fuzz(200, 0, tmp_path, [path.stem for path in VERSIONS[2].glob("*.gpuknn")])
    assert outcomes["refused"] > 100
    assert outcomes["loaded as another model"] > 10
