import pytest

from tests.differential.runner import run_case


@pytest.mark.parametrize("first", range(0, 1000, 100))
def test_a_hundred_cases_agree_with_direct_float64(first):
    for seed in range(first, first + 100):
        run_case(seed)
