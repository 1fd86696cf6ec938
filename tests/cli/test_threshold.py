from pathlib import Path

import pytest


def numbers(result):
    """The sampling ratio, threshold and precision of each row."""
    return [[float(word) for word in line.split()[-3:]] for line in result.stdout.splitlines()[1:]]


def test_a_row_for_each_chain(run):
    result = run("threshold 4 8 --chain 2,4 --chain 8 --erasure 0.1")
    assert result.exit_code == 0
    ratios, thresholds, precisions = zip(*numbers(result), strict=True)
    assert ratios == (1.25, 0.875, 0.6875)
    assert thresholds == pytest.approx([0.58897, 0.31946, 0.20945], abs=3e-5)
    assert max(precisions) < 2e-5


def test_a_base_matrix_on_the_erasure_channel(run):
    Path("base.csv").write_text("3 3\n")
    [(ratio, threshold, precision)] = numbers(run("threshold --base base.csv --channel bec"))
    assert ratio == 0.5
    assert abs(threshold - 0.4294398) <= precision


@pytest.mark.filterwarnings("always::RuntimeWarning")
def test_falling_short_of_the_precision_fails(run):
    result = run("threshold 4 8 --chain 32 --max-iter 300")
    [(_, threshold, precision)] = numbers(result)
    assert result.exit_code == 1
    assert result.stderr.startswith("Warning: after")
    assert abs(threshold - 0.28701) < precision


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("4", "DL and DR"),
        ("4 7", "multiple"),
        ("4 8 --chain 0", "chain is 0"),
        ("4 8 --chain a", "whole numbers"),
        ("4 8 --base b.csv", "--base"),
        ("4 8 --erasure 2", "--erasure is 2"),
        ("4 8 --channel bec --erasure 0.1", "does not take"),
    ],
)
def test_refusals(run, arguments, cause):
    result = run(f"threshold {arguments}")
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr
