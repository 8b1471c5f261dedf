"""What ggml's own tests do not reach: a node left to ggml, a broken promise, a shared mask."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "build-llama" / "llama.cpp-attention-only"


def compiled(name, folder):
    program, libraries = folder / name, BUILD / "bin"
    options = [f"-I{BUILD}/source/ggml/include", f"-L{libraries}", f"-Wl,-rpath,{libraries}"]
    command = ["gcc", HERE / f"{name}.c", *options, "-lggml", "-lggml-base", "-o", program]
    subprocess.run(command, check=True)
    environment = {"GGML_VK_VISIBLE_DEVICES": "0", "GGML_NO_BACKTRACE": "1", **os.environ}

    def run(*arguments):
        command = [program, *map(str, arguments)]
        # ggml looks for its back ends in the current folder.
        return subprocess.run(
            command, cwd=libraries, env=environment, capture_output=True, text=True
        )

    return run


@pytest.fixture(scope="module")
def one_node(tmp_path_factory):
    return compiled("one_node", tmp_path_factory.mktemp("ggml"))


def test_layers_share_a_summary_until_their_mask_changes(tmp_path):
    ran = compiled("shared_mask", tmp_path)()
    assert ran.stdout.split() == ["3.5", "3.5", "503.5", "1003.5", "1003.5", "1503.5"], ran.stderr
    assert "Foveal ran 6 of 6" in ran.stderr
    assert "with 4 summaries" in ran.stderr


def test_a_head_that_is_too_wide_goes_to_ggmls_kernel(one_node):
    ran = one_node(1088, 0)
    assert (ran.returncode, ran.stdout) == (0, "3.5\n"), ran.stderr
    assert ran.stderr.count("head size of 1088") == 1
    assert "Foveal ran 0 of 1" in ran.stderr


def test_a_promise_is_kept_or_aborts(one_node):
    kept, broken = one_node(64, 8), one_node(64, 7)
    assert (kept.returncode, kept.stdout) == (0, "3.5\n"), kept.stderr
    assert "Foveal ran 1 of 1" in kept.stderr
    assert (broken.returncode, broken.stdout) == (-signal.SIGABRT, "")
    assert "n_kv_max" in broken.stderr
