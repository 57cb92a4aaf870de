import pytest

# A failed check in the support package then shows what it compared, as one in a test does.
pytest.register_assert_rewrite("tests.support")
