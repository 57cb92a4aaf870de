from pathlib import Path

import numpy as np
import pytest

import gpuknn


@pytest.mark.parametrize("keep", ["10%", "0.1", "15"])
def test_a_table_keeps_real_rows_within_the_budget(keep, run, table_of, people):
    output = run("shrink", "train.csv", "--label", "grade", "--keep", keep, "-o", "m").stdout
    small = gpuknn.load("m")
    assert 3 <= small.n_samples_fit_ <= 15
    assert f"{small.n_samples_fit_} of 150 rows" in output
    assert small.score(people, people.grade) > 0.9
    found = table_of("predict", "m", "train.csv", "--explain")
    grades = people.grade.to_numpy()[found.neighbor_1_line.astype(int) - 2]
    assert (grades == found.neighbor_1_label.str.lstrip("'")).all()


def test_max_loss_and_the_plot(run, rng):
    pytest.importorskip("matplotlib")
    y = rng.integers(0, 2, 300)
    np.savez("d.npz", X=(X := rng.normal(6 * y[:, None], 1, (300, 2))), y=y)
    run("shrink", "d.npz", "--max-loss", "1%", "-o", "m", "--plot", "curve.png")
    small = gpuknn.load("m")
    assert (small.classifier_.max_loss, small.n_samples_fit_ < 10) == (0.01, True)
    assert small.score(X, y) > 0.98
    assert Path("curve.png").read_bytes().startswith(b"\x89PNG")


def test_mistakes(refusal, people):
    words = "shrink", "train.csv", "--label", "grade", "-o", "m"
    assert "either --keep or --max-loss" in refusal(*words, exit_code=2)
    assert "no number" in refusal(*words, "--keep", "few", exit_code=2)
    for thousand in ("1,000", "1.000"):
        assert "Write 1000" in refusal(*words, "--keep", thousand, exit_code=2)
    assert "3 classes" in refusal(*words, "--keep", "1%")
    assert not Path("m").exists()
