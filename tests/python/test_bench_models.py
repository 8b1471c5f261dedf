"""The benchmarks of whole calls and models run, and print a figure for each of their rows."""

import pytest

pytestmark = pytest.mark.wide


def test_the_transformers_benchmark_agrees_with_pytorch(capsys):
    pytest.importorskip("transformers")
    from bench import transformers_model

    assert transformers_model.main(["--device=cpu", "--layers=1", "--prompt=8", "--steps=2"]) == 0
    printed = capsys.readouterr().out
    assert all(way in printed for way in transformers_model.WAYS)


def test_the_calls_that_wait_are_timed_beside_pytorch(capsys):
    pytest.importorskip("torch")
    from bench import waiting_calls

    waiting_calls.main(["--device=cpu", "--seconds=0"])
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if "PyTorch" in line]
    assert len(rows) == 3
    assert all(float(row[-1]) > 0 for row in rows)
