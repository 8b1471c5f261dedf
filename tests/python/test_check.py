"""`foveal check` and the tests around it can fail, and say why."""

import json
import re
import signal
import subprocess
import time

import foveal
import pytest
from support import ROOT, foveal_command


def check(*arguments):
    result = foveal_command("check", "--json", *arguments)
    return result.returncode, json.loads(result.stdout)["results"]


@pytest.mark.parametrize(
    "more",
    [
        ("--without", "matrices"),
        ("--without", "matrices", "--kernel", "prefill_tiled"),
        # The indexer's matrix kernel needs no lane layout, and must not stand in.
        ("--without", "lane-layout", "--filter", "select/wide-ranges"),
    ],
    ids=" ".join,
)
def test_a_forced_kernel_that_ran_no_case_fails(more):
    cases = ("--filter", "causal-corner", "--filter", "merge/one-part")
    status, results = check("--device", "vulkan", "--kernel", "prefill_matrix", *cases, *more)
    assert status == 1
    assert [row["kernel"] for row in results if row["verdict"] == "failed"] == ["prefill_matrix"]


def test_a_forced_kernel_repeats_no_case_that_does_not_use_it():
    _, results = check("--device", "cpu", "--kernel", "decode_tiled", "--filter", "merge/")
    assert [row["case"] for row in results] == ["merge/equals-the-whole"]


@pytest.mark.parametrize(("queries", "kernel"), [(1, "decode_matrix"), (512, "prefill_matrix")])
def test_lavapipe_gets_the_matrix_kernels(queries, kernel, monkeypatch):
    """Or else no test would run them on a machine without a GPU."""
    name = next(info.name for info in foveal.devices() if "llvmpipe" in info.description)
    monkeypatch.setenv("LP_NATIVE_VECTOR_WIDTH", "256")
    plan = foveal_command("plan", "--device", name, "--q-length", queries, "--kv-length", 512)
    assert re.search(rf"^{kernel}\b", plan.stdout, re.MULTILINE), plan.stdout


def test_a_crash_names_its_case_and_leaves_a_backtrace():
    command = [ROOT / "build" / "foveal", "check", "--device", "cpu", "--filter", "sum-overflow"]
    command += ["--kernel", "prefill_tiled"] * 100
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        process.stderr.readline()
        while process.stderr.read(1) not in ".":
            pass
        process.stderr.read(1)
        time.sleep(0.02)  # From between two runs into one.
        process.send_signal(signal.SIGSEGV)
        trace = process.stderr.read()
    assert process.returncode == -signal.SIGSEGV
    assert "Crashed in the case fault/sum-overflow on the kernel prefill_tiled:" in trace
    named = subprocess.check_output([ROOT / "tests" / "name-frames"], input=trace, text=True)
    assert "foveal::check::run_case" in named


@pytest.mark.parametrize(
    ("script", "passes"),
    [
        ("echo 4.5", True),
        ("echo 4.5; kill -SEGV $$", False),
        ("echo 4.5; exit 1", False),
        ("", False),
    ],
)
def test_an_example_needs_its_output_and_its_status(script, passes, tmp_path):
    program = tmp_path / "example"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    command = ["cmake", f"-DPROGRAM={program}", "-DEXPECTED=4.5"]
    ran = subprocess.run([*command, "-P", ROOT / "examples" / "Expect.cmake"], capture_output=True)
    assert (ran.returncode == 0) == passes


def test_no_test_passes_by_its_output_alone():
    listed = subprocess.check_output(
        ["ctest", "--show-only=json-v1"], cwd=ROOT / "build", text=True
    )
    assert "example.first" in listed
    assert "PASS_REGULAR_EXPRESSION" not in listed
