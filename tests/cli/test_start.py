"""The commands that need no data."""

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
    assert not imported & {"numpy", "pandas", "duckdb", "sklearn", "numba", "tqdm"}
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
