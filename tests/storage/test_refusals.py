"""Files that are damaged, foreign or too new."""

import json
import pickle
import struct
import zipfile

import numpy as np
import pytest

import gpuknn
from tests.storage.catalog import VERSION_1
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
