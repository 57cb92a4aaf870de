import pytest
from click.testing import CliRunner

from gpuknn.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command that must succeed, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def invoke(*words, exit_code=0):
        arguments = [str(word) for word in words]
        result = CliRunner().invoke(main, arguments, prog_name="gpuknn", catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    return invoke


@pytest.fixture
def refusal(run):
    """Runs a command that must fail, and gives its one line of error."""

    def invoke(*words, exit_code=1):
        result = run(*words, exit_code=exit_code)
        assert result.stdout == ""
        last = result.stderr.splitlines()[-1]
        assert last.startswith("Error: ")
        return last

    return invoke
