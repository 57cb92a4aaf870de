"""`save` and `load` on file objects."""

import gzip
import io
import os
from types import SimpleNamespace

import numpy as np
import pytest

import gpuknn
from gpuknn.inputs.mapped import is_read_only_map
from tests.storage.catalog import QUERIES, X, Y, answers

MODEL = gpuknn.KNeighborsClassifier(3).fit(X, Y)


def assert_is_the_model(loaded):
    assert answers(loaded, QUERIES) == answers(MODEL, QUERIES)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


@pytest.mark.parametrize("prefix", [b"", b"a header of odd size."])
def test_a_buffer_gets_the_bytes_of_a_file(prefix, path):
    gpuknn.save(MODEL, path)
    buffer = io.BytesIO()
    buffer.write(prefix)
    gpuknn.save(MODEL, buffer)
    assert buffer.getvalue() == prefix + path.read_bytes()
    buffer.seek(len(prefix))
    assert_is_the_model(gpuknn.load(buffer))
    assert buffer.read() == b""


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("mode", ["ab", "r+b"])
def test_an_open_file_past_its_start(mode, mmap, path):
    path.write_bytes(b"abc")
    with path.open(mode) as file:
        file.seek(3)
        gpuknn.save(MODEL, file)
    with path.open("rb") as file:
        assert file.read(3) == b"abc"
        loaded = gpuknn.load(file, mmap=mmap)
    assert is_read_only_map(loaded._state.index.rows) == mmap
    assert_is_the_model(loaded)


def test_streams_that_cannot_seek():
    buffer = io.BytesIO()
    gpuknn.save(MODEL, SimpleNamespace(write=buffer.write))
    outlet, inlet = os.pipe()
    with open(inlet, "wb") as pipe:
        pipe.write(buffer.getvalue())  # It fits the pipe's own buffer.
    with open(outlet, "rb") as pipe:
        assert_is_the_model(gpuknn.load(pipe))


def test_a_mapped_model_is_loaded_from_what_cannot_be_mapped(path, tmp_path):
    np.save(tmp_path / "X.npy", X)
    mapped = gpuknn.KNeighborsClassifier(3).fit(np.load(tmp_path / "X.npy", mmap_mode="r"), Y)
    with gzip.open(path, "wb") as file:
        gpuknn.save(mapped, file)
    with gzip.open(path) as file:
        assert_is_the_model(gpuknn.load(file))
    with gzip.open(path) as file, pytest.raises(ValueError, match="model is no file on disk"):
        gpuknn.load(file, mmap=True)


def test_a_later_model_is_never_taken_for_the_one_asked_for():
    buffer = io.BytesIO()
    gpuknn.save(gpuknn.NearestNeighbors().fit(X), buffer)
    second = buffer.tell()
    gpuknn.save(MODEL, buffer)
    buffer.seek(0)
    with pytest.raises(ValueError, match="The file object holds more than one model"):
        gpuknn.load(buffer)
    buffer.seek(second)
    assert_is_the_model(gpuknn.load(buffer))


def test_mistakes_are_named():
    with pytest.raises(TypeError, match=r"binary file such as open\(name, 'wb'\)"):
        gpuknn.save(MODEL, io.StringIO())
    with pytest.raises(ValueError, match=r"binary file such as open\(name, 'rb'\)"):
        gpuknn.load(io.StringIO())
    with pytest.raises(TypeError, match="The model comes first"):
        gpuknn.save(io.BytesIO(), MODEL)
    buffer = io.BytesIO()
    gpuknn.save(MODEL, buffer)
    with pytest.raises(ValueError, match="is empty from its position on"):
        gpuknn.load(buffer)
