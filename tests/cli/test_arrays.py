"""NumPy files on the command line."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from tests.support import reference


@pytest.fixture
def arrays(run, rng):
    y = rng.integers(0, 3, 90)
    X, queries = rng.normal(y[:, None], 0.5, (90, 4)), rng.normal(1, 1, (20, 4))
    np.save("X.npy", X)
    np.save("y.npy", y)
    np.save("new.npy", queries)
    return X, y, y[reference.knn(X, queries, 1)[1][:, 0]].astype(str).tolist()


def test_labels_in_any_second_file(run, table_of, arrays):
    X, y, expected = arrays
    lines = "".join(f"{label}\n" for label in y)
    Path("bare.txt").write_text(lines)
    Path("named.csv").write_text("class\n" + lines)
    Path("wide.csv").write_text("n,class\n" + "".join(f"0,{label}\n" for label in y))
    np.savez("d.npz", X=X, y=y.astype("S1")[:, None])
    for words in (
        ["X.npy", "--labels", "y.npy"],
        ["X.npy", "--label", "y.npy"],
        ["X.npy", "--labels", "bare.txt"],
        ["X.npy", "--labels", "named.csv"],
        ["X.npy", "--labels", "wide.csv", "--label", "class"],
        ["d.npz", "--scale", "none"],
    ):
        run("fit", *words, "-k", 1, "-o", "m")
        assert table_of("predict", "m", "new.npy").prediction.tolist() == expected


def test_a_test_file(run, arrays):
    np.save("truth.npy", np.array(arrays[2], float))
    words = "X.npy", "--labels", "y.npy", "--test", "new.npy", "--test-labels", "truth.npy"
    assert json.loads(run("evaluate", *words, "-k", 1, "--json").stdout)["accuracy"] == 1


def test_tables_are_matched_by_position(run, table_of, refusal, arrays):
    run("fit", "X.npy", "--labels", "y.npy", "-k", 1, "-o", "m")
    for header in ("", "a,b,c,d"):
        np.savetxt("new.csv", np.load("new.npy"), delimiter=",", header=header, comments="")
        assert table_of("predict", "m", "new.csv").prediction.tolist() == arrays[2]
    Path("new.csv").write_text("0,1,2,3\n1,1,1,1\n")
    assert "header or data" in refusal("predict", "m", "new.csv")
    Path("new.csv").write_text("key,a,b,c,d\nk,2,2,2,2\n")
    assert "has 5 columns" in refusal("predict", "m", "new.csv")
    assert run("predict", "m", "new.csv", "--copy", "key").stdout == "key,prediction\nk,2\n"


def test_missing_values_in_npz_are_filled(run, table_of):
    np.savez("d.npz", X=[[0.0], [4], [8]], y=["low", "middle", "high"])
    np.savez("new.npz", [[np.nan], [9]])
    for scale in ("none", "range"):
        run("fit", "d.npz", "-k", 1, "--scale", scale, "-o", "m")
        assert table_of("predict", "m", "new.npz").prediction.tolist() == ["middle", "high"]


def test_a_npy_file_is_never_loaded_whole(run, table_of, rng):
    X = rng.random((20_000, 512), np.float32)
    np.save("X.npy", X)
    np.save("y.npy", np.arange(len(X)) % 7)
    np.save("new.npy", X[-3:])
    options = "--max-memory", "8MB", "--engine", "portable"
    tracemalloc.start()
    run("fit", "X.npy", "--labels", "y.npy", "-k", 1, "-o", "m", *options)
    found = table_of("predict", "m", "new.npy", *options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.prediction.tolist() == ["5", "6", "0"]
    assert peak < X.nbytes / 2


def test_mistakes(refusal, arrays):
    X, y, _ = arrays
    np.save("objects.npy", np.array([[{}]] * 90))
    np.savez("names.npz", data=X, target=y)
    np.savez("infinite.npz", X=X * [1, np.inf, 1, 1], y=y)
    np.savez("unlabelled.npz", X=X, y=np.where(np.arange(90) == 4, np.nan, y))
    Path("cut.npy").write_bytes(Path("X.npy").read_bytes()[:-9])
    Path("short.csv").write_text("class\n" + "a\n" * 89)
    for words, cause in [
        (["X.npy"], "with --labels"),
        (["X.npy", "--labels", "new.npy"], "one label for each"),
        (["X.npy", "--labels", "short.csv"], "89 labels below 'class', for 90 rows"),
        (["y.npy", "--labels", "y.npy"], "rows and columns"),
        (["X.npy", "--labels", "y.npy", "--scale", "range"], "cannot be scaled"),
        (["X.npy", "--labels", "y.npy", "--method", "fk3n"], "pass --test"),
        (["X.npy", "--labels", "y.npy", "--test", "new.npy"], "with --test-labels"),
        (["cut.npy", "--labels", "y.npy"], "not a readable NumPy file"),
        (["objects.npy", "--labels", "y.npy"], "not a readable NumPy file"),
        (["names.npz"], "no array 'X', only 'data', 'target'"),
        (["infinite.npz"], "infinity at row 0, column 1"),
        (["unlabelled.npz"], "no label for row 4"),
    ]:
        assert cause in refusal("evaluate", *words)
