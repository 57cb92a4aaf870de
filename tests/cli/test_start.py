"""The commands that need no data."""

import os
import subprocess
import sys

import pytest

import gpuknn
from gpuknn.backend.gpus import cuda_status


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "gpuknn", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "pandas", "pyarrow", "sklearn", "numba", "tqdm"}
    assert "Usage: gpuknn" in result.stdout


def test_demo(run):
    output = run("demo", "--device", "cpu", "--engine", "portable").stdout
    figures = dict(line.split(maxsplit=1) for line in output.splitlines()[1:])
    assert float(figures["accuracy"].rstrip("%")) > 98
    assert (figures["device"], figures["engine"]) == ("cpu", "portable")


def test_info(run):
    lines = dict(line.split(maxsplit=1) for line in run("info").stdout.splitlines())
    assert lines["gpuknn"] == gpuknn.__version__
    assert "numpy" in lines["packages"]
    assert "Array API" in lines["portable"]
    assert ("unavailable" in lines["cuda"]) == (cuda_status()[0] == 0)


def test_mistakes_take_one_line(run, refusal):
    assert "at least 1MB" in refusal("demo", "--max-memory", "lots")
    assert "'gpu'" in refusal("demo", "--device", "gpu")
    for words in (["demo", "--fast"], ["dmeo"]):
        assert len(run(*words, exit_code=2).stderr.splitlines()) == 1


@pytest.mark.skipif(cuda_status()[0] > 0, reason="there is a GPU")
def test_absent_gpu_says_what_to_do(refusal):
    assert "device='cpu'" in refusal("demo", "--device", "cuda")


@pytest.mark.slow
def test_redirected_output_is_utf8_whatever_the_code_page(tmp_path):
    rows = "".join(f"{x // 4},{'Łódź' if x < 20 else 'Wien'}\n" for x in range(40))
    (tmp_path / "cities.csv").write_text(f"x,y\n{rows}", encoding="utf-8")
    command = [sys.executable, "-m", "gpuknn", "evaluate", tmp_path / "cities.csv", "--label", "y"]
    # What Windows gives a stream that is no console.
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "Łódź".encode() in printed
