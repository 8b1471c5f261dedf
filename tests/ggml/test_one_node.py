"""What ggml's own tests do not reach: a node that is left to ggml, and a broken promise."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "build-llama" / "llama.cpp-attention-only"


@pytest.fixture(scope="module")
def one_node(tmp_path_factory):
    program, libraries = tmp_path_factory.mktemp("ggml") / "one_node", BUILD / "bin"
    options = [f"-I{BUILD}/source/ggml/include", f"-L{libraries}", f"-Wl,-rpath,{libraries}"]
    command = ["gcc", HERE / "one_node.c", *options, "-lggml", "-lggml-base", "-o", program]
    subprocess.run(command, check=True)
    environment = {"GGML_VK_VISIBLE_DEVICES": "0", "GGML_NO_BACKTRACE": "1", **os.environ}

    def run(head_size, n_kv_max):
        command = [program, str(head_size), str(n_kv_max)]
        # ggml looks for its back ends in the current folder.
        return subprocess.run(
            command, cwd=libraries, env=environment, capture_output=True, text=True
        )

    return run


def test_a_head_that_is_too_wide_goes_to_ggmls_kernel(one_node):
    ran = one_node(640, 0)
    assert (ran.returncode, ran.stdout) == (0, "3.5\n"), ran.stderr
    assert ran.stderr.count("head size of 640") == 1
    assert "Foveal ran 0 of 1" in ran.stderr


def test_a_promise_is_kept_or_aborts(one_node):
    kept, broken = one_node(64, 8), one_node(64, 7)
    assert (kept.returncode, kept.stdout) == (0, "3.5\n"), kept.stderr
    assert "Foveal ran 1 of 1" in kept.stderr
    assert (broken.returncode, broken.stdout) == (-signal.SIGABRT, "")
    assert "n_kv_max" in broken.stderr
