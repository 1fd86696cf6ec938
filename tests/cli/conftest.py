import shlex

import pytest
from click.testing import CliRunner

from cuss.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command line in an empty folder. An exception that would print a traceback fails the test."""
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
