import pytest

from tests.differential import thresholds
from tests.differential.runner import run_case


@pytest.mark.slow
def test_cases_agree_with_direct_float64_on_both_sides_of_every_threshold():
    thresholds.forget_crossings()
    for seed in range(6000):
        run_case(seed)
        if seed >= 1000 and not thresholds.never_crossed():
            break
    assert not thresholds.never_crossed()


def test_every_threshold_is_listed():
    assert not thresholds.unlisted(), "Add these to a table in tests/differential/thresholds.py."
    assert not thresholds.absent()
