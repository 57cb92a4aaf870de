"""The build hook puts what `gpuknn compile` writes where a search looks first."""

import subprocess
import zipfile
from pathlib import Path

import pytest

from gpuknn.search.engines.cpu.native import cache

ROOT = Path(__file__).parents[4]


@pytest.mark.parametrize("status", [0, 1], ids=["compiled", "failed"])
def test_the_wheel_holds_the_kernels_if_they_compile(tmp_path, monkeypatch, status):
    def compile_kernels(command, env, **_options):
        assert command[1:] == ["-m", "gpuknn", "compile"]
        Path(env["GPUKNN_CACHE_DIR"], "dense-0.json.gz").touch()
        return subprocess.CompletedProcess(command, status)

    builder = pytest.importorskip("hatchling.builders.wheel").WheelBuilder(str(ROOT))
    monkeypatch.setattr(subprocess, "run", compile_kernels)
    (wheel,) = builder.build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        built = [ROOT / name for name in archive.namelist() if name.endswith(".json.gz")]
    assert built == ([] if status else [cache.PACKAGE_FOLDER / "dense-0.json.gz"])
