"""How the CPU kernels are compiled, checked, kept and chosen; mostly on the smallest library."""

import ast
import errno
import os
import signal
import subprocess
import sys
import warnings
import zipfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import resolve_name
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import gpuknn
from gpuknn.backend.place import HOST
from gpuknn.cli import main
from gpuknn.search.engines import self_check
from gpuknn.search.engines.cpu import check, choice, imported
from gpuknn.search.engines.cpu.choice import repays_kernels
from gpuknn.search.engines.cpu.native import build, cache, child, target
from gpuknn.search.engines.cpu.native.arguments import packed
from gpuknn.search.engines.cpu.native.library import LIBRARIES, RATIOS, Library
from gpuknn.search.engines.cpu.scans.base import Limits

ROOT = Path(gpuknn.__file__).parent
on_posix = pytest.mark.skipif(os.name != "posix", reason="needs modes, owners and signals")
X = np.random.default_rng(0).random((300, 5))


def start_afresh(monkeypatch):
    """Make the library as it is in a new process."""
    for name, value in vars(Library("ratios", RATIOS.compile_seconds)).items():
        monkeypatch.setattr(RATIOS, name, value)
    self_check.warn_once.cache_clear()


def search(engine):
    with gpuknn.config_context(engine=engine, device="cpu"):
        model = gpuknn.NearestNeighbors(metric="canberra").fit(X)
        return model.kneighbors().indices.tolist(), model.engine_


@pytest.fixture(scope="module")
def sound():
    return child.compile_in_child("ratios")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty cache, in which every job under engine="auto" wants the kernels."""
    monkeypatch.setenv("GPUKNN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(choice, "repays_kernels", lambda *_: True)
    start_afresh(monkeypatch)
    return tmp_path / "cache"


@pytest.fixture
def compiles(folder, sound, monkeypatch):
    """Lists each compilation, and makes it instant."""
    names = []
    monkeypatch.setattr(child, "compile_in_child", lambda name: names.append(name) or sound)
    return names


def in_the_child(code, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda data: data[:-9], lambda data: data[:999] + b"?!" + data[1001:]],
    ids=["empty", "cut short", "changed"],
)
def test_a_damaged_file_is_replaced(compiles, sound, monkeypatch, damage):
    path = cache.write(sound, cache.folders())
    path.write_bytes(damage(path.read_bytes()))
    for _ in range(2):
        start_afresh(monkeypatch)
        assert search("auto") == (search("portable")[0], "tuned")
    assert compiles == ["ratios"]


def test_a_full_disk_costs_only_the_cache(compiles, folder, monkeypatch):
    def fail(*_arguments, **_options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(cache.gzip, "compress", fail)
    with pytest.warns(self_check.SlowEngineWarning, match="cannot be kept.*No space"):
        assert search("auto") == (search("portable")[0], "tuned")
    assert not list(folder.iterdir())


def test_a_read_only_folder_is_used(compiles, folder, sound):
    cache.write(sound, [folder])
    folder.chmod(0o555)
    assert search("auto")[1] == "tuned"
    assert not compiles


def test_a_read_only_package_and_home_leave_the_temporary_folder(compiles, tmp_path, monkeypatch):
    # Permissions do not stop root, but nobody can make a folder under a file.
    (tmp_path / "file").touch()
    monkeypatch.delenv("GPUKNN_CACHE_DIR")
    monkeypatch.setattr(cache, "PACKAGE_FOLDER", tmp_path / "file" / "built")
    monkeypatch.setattr(cache.platformdirs, "user_cache_path", lambda *_, **__: tmp_path / "file")
    monkeypatch.setattr(cache.tempfile, "tempdir", str(tmp_path))
    for _ in range(2):
        start_afresh(monkeypatch)
        assert search("auto")[1] == "tuned"
    assert compiles == ["ratios"]


@on_posix
@pytest.mark.parametrize("fault", ["open folder", "group's folder", "open file", "other owner"])
def test_code_that_others_could_have_written_is_not_loaded(folder, sound, monkeypatch, fault):
    path = cache.write(sound, [folder])
    assert cache.read(sound.key) == (sound, path)
    if fault == "other owner":
        if os.geteuid():
            monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
        else:
            os.chown(path, 12345, -1)
    elif fault == "open file":
        path.chmod(0o646)
    else:
        folder.chmod(0o1777 if fault == "open folder" else 0o775)
    assert cache.read(sound.key) is None


def test_a_file_under_another_key_is_not_loaded(folder, sound):
    cache.write(sound, [folder]).rename(folder / "dense-0.json.gz")
    assert cache.read("dense-0") is None


@on_posix
def test_a_reader_among_writers_never_sees_a_torn_file(folder, sound):
    def write_and_read(_):
        cache.write(sound, [folder])
        return cache.read(sound.key)[0] == sound

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(write_and_read, range(40)))
    assert len(list(folder.iterdir())) == 1


def test_threads_share_one_compilation(compiles):
    with ThreadPoolExecutor(4) as pool:
        assert {engine for _, engine in pool.map(search, ["tuned"] * 4)} == {"tuned"}
    assert compiles == ["ratios"]


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        *((imported, name, 3) for name in imported.__all__),
        *(
            (target, "TARGET", target.TARGET._replace(**{part: "x"}))
            for part in target.TARGET._fields
        ),
        (build.metadata, "version", lambda _: "0.0"),
    ],
)
def test_all_that_is_compiled_in_is_in_the_key(monkeypatch, owner, name, value):
    before = build._digest.__wrapped__()
    monkeypatch.setattr(owner, name, value)
    assert build._digest.__wrapped__() != before


def test_kernels_take_nothing_from_outside_but_through_the_key():
    outside = set()
    for path in (ROOT / "search" / "engines" / "cpu" / "kernels").rglob("*.py"):
        package = ".".join(path.relative_to(ROOT.parent).parts[:-1])
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                module = resolve_name("." * node.level + (node.module or ""), package)
                if not module.startswith("gpuknn.search.engines.cpu"):
                    outside |= {alias.name for alias in node.names}
    assert outside == {"Array"}


@pytest.mark.slow
def test_a_changed_package_in_a_zip_compiles_anew_even_with_numba_disabled(folder, sound, tmp_path):
    cache.write(sound, [folder])
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        for path in [*ROOT.rglob("*.py"), *ROOT.rglob("*.pyi")]:
            source = path.read_bytes() + b"# changed\n" * (path.name == "emit.py")
            archive.writestr(path.relative_to(ROOT.parent).as_posix(), source)
    code = """
import gpuknn
gpuknn.set_config(engine="tuned", device="cpu")
model = gpuknn.NearestNeighbors(1, metric="canberra").fit([[1], [9], [2]])
print("app.zip" in gpuknn.__file__, model.kneighbors().indices.ravel(), model.engine_)
"""
    env = os.environ | {"PYTHONPATH": str(tmp_path / "app.zip"), "NUMBA_DISABLE_JIT": "1"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=env, cwd=tmp_path)
    assert printed.strip() == b"True [2 2 0] tuned"
    assert len(list(folder.iterdir())) == 2


WRONG_DISTANCES = """
from gpuknn.search.engines.cpu.scans import ratios
number = ratios.RatioSegment.__init__
def misnumber(segment, *arguments):
    number(segment, *arguments)
    segment.kind = 0
ratios.RatioSegment.__init__ = misnumber
"""
CRASH = """
import os, resource, signal
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
os.kill(os.getpid(), signal.SIGILL)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (WRONG_DISTANCES, "BrayCurtis .* where the portable engine gives"),
        pytest.param(CRASH, "ended with SIGILL", marks=on_posix),
    ],
    ids=["wrong distances", "illegal instruction"],
)
def test_a_failed_check_is_told_once_and_kept(folder, tmp_path, monkeypatch, fault, cause):
    in_the_child(fault, tmp_path, monkeypatch)
    for _ in range(2):
        start_afresh(monkeypatch)
        with pytest.warns(self_check.SlowEngineWarning, match=cause) as caught:
            assert search("auto") == search("auto") == search("portable")
        assert len(caught) == 1
        with pytest.raises(RuntimeError, match=f"engine='tuned' cannot run.*{cause}"):
            search("tuned")
        monkeypatch.delattr(child, "compile_in_child", raising=False)
    assert "ratios kernels unusable" in CliRunner().invoke(main, ["info"]).output


@on_posix
def test_a_killed_compilation_is_not_held_against_the_machine(folder, tmp_path, monkeypatch):
    in_the_child(f"import os; os.kill(os.getpid(), {signal.SIGKILL:d})", tmp_path, monkeypatch)
    with pytest.warns(self_check.SlowEngineWarning, match="SIGKILL"):
        assert search("auto") == search("portable")
    assert not folder.exists()


def test_a_frozen_program_does_not_start_itself_again(folder, monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    with pytest.warns(self_check.SlowEngineWarning, match="no Python interpreter"):
        assert search("auto") == search("portable")


@pytest.mark.parametrize("name", LIBRARIES)
def test_the_check_runs_every_kernel_and_notices_one_that_does_nothing(name, monkeypatch):
    library = LIBRARIES[name]
    library.require()
    called, call = set(), library.call
    monkeypatch.setattr(
        library, "call", lambda kernel, *rest: called.add(kernel) or call(kernel, *rest)
    )
    check.CHECKS[name]()
    assert set(library._functions) - called <= {"screen_leaf", "settle", "refine", "sort_into"}
    monkeypatch.setitem(library._functions, "search", lambda *_: 0)
    with pytest.raises(self_check.Disagreement), warnings.catch_warnings(action="ignore"):
        check.CHECKS[name]()


def test_compile_replaces_a_failed_verdict(compiles, folder, sound, monkeypatch):
    cache.write(build.Build(sound.key, "it failed"), [folder])
    for name in set(LIBRARIES) - {"ratios"}:
        monkeypatch.delitem(LIBRARIES, name)
    assert f"ratios  checked, in {folder}" in CliRunner().invoke(main, ["compile"]).output
    assert "ratios kernels checked" in CliRunner().invoke(main, ["info"]).output
    monkeypatch.setattr(child, "compile_in_child", lambda _: build.Build(sound.key, "it failed"))
    failed = CliRunner().invoke(main, ["compile"])
    assert failed.exit_code == 1
    assert "it failed" in failed.output


def test_short_jobs_compile_once_together_they_have_paid_for_it(compiles, monkeypatch):
    monkeypatch.setattr(choice, "repays_kernels", repays_kernels)
    monkeypatch.setattr(choice, "thread_count", lambda *_: 1)

    def in_a_new_process(share, **options):
        start_afresh(monkeypatch)
        job_ns = share * RATIOS.compile_seconds * 1e9
        return choice.uses_kernels(RATIOS, HOST, "auto", job_ns, **options)

    assert in_a_new_process(2, is_dry_run=True)
    assert not any(in_a_new_process(0.9, is_dry_run=True) for _ in range(3))
    assert not compiles
    assert [in_a_new_process(0.3) for _ in range(4)] == [False, False, False, True]
    assert in_a_new_process(0.05)
    assert not in_a_new_process(0.0001)
    assert compiles == ["ratios"]
    assert cache.add_to_tally("ratios", 0) == 0


@pytest.mark.parametrize(
    "upper_bounds", [np.zeros(4, np.float32), np.zeros(8)[::2], np.zeros((2, 2))]
)
def test_an_array_of_another_type_never_reaches_a_kernel(upper_bounds):
    with pytest.raises(TypeError, match="A kernel takes"):
        packed(Limits(upper_bounds, np.zeros(0, np.int64), np.zeros(0, np.int64)))
