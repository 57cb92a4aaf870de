from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpuknn
from gpuknn.backend import progress_bars


@pytest.mark.parametrize(
    ("size", "n_bytes"), [("1GB", 10**9), (" 1.5 mb", 1_500_000), ("2GiB", 2**31), (3e6, 3_000_000)]
)
def test_memory_sizes(size, n_bytes):
    with gpuknn.config_context(max_memory=size):
        assert gpuknn.get_config()["max_memory"] == n_bytes


@pytest.mark.parametrize(
    "bad",
    [
        {"max_memory": "lots"},
        {"max_memory": 5},
        {"max_memory": float("nan")},
        {"engine": "fast"},
        {"device": "gpu"},
    ],
)
def test_a_bad_setting_is_named_and_changes_nothing(bad):
    before = gpuknn.get_config()
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        gpuknn.set_config(progress=True, **bad)
    assert gpuknn.get_config() == before


def test_a_context_nests_ends_and_stays_in_its_thread():
    before = gpuknn.get_config()
    with gpuknn.config_context(engine="portable"), gpuknn.config_context(max_memory="2MB"):
        assert gpuknn.get_config() == before | {"engine": "portable", "max_memory": 2 * 10**6}
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(gpuknn.get_config).result() == before
    assert gpuknn.get_config() == before


@pytest.mark.parametrize("shown", [False, True])
def test_progress_goes_to_standard_error_only_when_asked_for(engine, capsys, monkeypatch, shown):
    monkeypatch.setattr(progress_bars, "DELAY_SECONDS", 0)
    with gpuknn.config_context(progress=shown):
        gpuknn.knn(np.arange(700)[:, None])
    out, err = capsys.readouterr()
    assert (out, "700/700" in err, bool(err)) == ("", shown, shown)
