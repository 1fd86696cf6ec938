from pathlib import Path

import pytest

from tests.sweep.conftest import STUDY


@pytest.fixture
def swept(run):
    Path("study.toml").write_text(STUDY.format(trials=5))
    return run("sweep study.toml -o runs.db")


def test_show_prints_what_sweep_did(run, swept):
    assert swept.exit_code == 0 and len(swept.stdout.splitlines()) == 9
    assert run("show runs.db").stdout == swept.stdout
    assert run("show runs.db --csv --where matrix.m=12").stdout.count(",12,amp,5,") == 2
    assert 'name = "lasso"' in run("show runs.db --runs").stdout


@pytest.mark.parametrize(
    ("arguments", "start"),
    [("a.png", b"\x89PNG"), ("a.pdf --y error_rate", b"%PDF"), ("a.svg --phase --measure nmse", b"<?xml")],
)
def test_plot_formats(run, swept, arguments, start):
    assert run(f"plot runs.db -o {arguments}").exit_code == 0
    assert Path(arguments.split()[0]).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("show absent.db", "no such file"),
        ("sweep study.toml -o study.toml", "not a cuss results file"),
        ("plot runs.db -o a.png --x matrix.n", "did you mean"),
        ("plot runs.db -o a.png --where matrix.m=5", "no row has"),
        ("plot runs.db -o a.png --x matrix.m --y solver.name", "not a number"),
    ],
)
def test_refusals_are_one_line(run, swept, line, message):
    result = run(line)
    assert result.exit_code == 2 and message in result.stderr and result.stderr.count("\n") == 1
