"""ggml's own tests of FLASH_ATTN_EXT, on what `./dev llama --attention-only` builds."""

import csv
import os
import re
import subprocess
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = ROOT / "build-llama" / "llama.cpp-attention-only" / "bin" / "test-backend-ops"
SHARES = 719
OFF = {"GGML_VK_DISABLE_FOVEAL": "1"}


def backend_ops(*arguments, **variables):
    # ggml takes a software driver only when it is named.
    environment = {"GGML_VK_VISIBLE_DEVICES": "0", **os.environ, **variables}
    command = [PROGRAM, *arguments, "-b", "Vulkan0", "-o", "FLASH_ATTN_EXT"]
    ran = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran


@cache
def supported(**variables):
    ran = backend_ops("support", "--output", "csv", **variables)
    rows = csv.DictReader(ran.stdout.splitlines())
    return [row["op_params"] for row in rows if row["supported"] == "1"], ran.stderr


def assert_foveal_passes(cases):
    assert cases
    ran = backend_ops("test", "-p", "^(" + "|".join(map(re.escape, cases)) + ")$")
    passed = int(re.search(r"(\d+)/\1 tests passed", ran.stdout)[1])
    assert passed >= len(set(cases))
    assert f"Foveal ran {passed} of {passed} attention nodes" in ran.stderr
    return int(re.search(r"in (\d+) slices", ran.stderr)[1])


def first_with(pattern):
    return next(case for case in supported()[0] if re.search(pattern, case))


def test_foveal_takes_every_case_that_ggml_does_and_says_once_what_it_leaves():
    (cases, log), (stock_cases, _) = supported(), supported(**OFF)
    assert len(stock_cases) > 5000
    assert set(stock_cases) < set(cases)
    reasons = re.findall("leaves some attention to ggml: (.*)", log)
    assert reasons == ["it does not read q1_0", "it does not read q2_0"]
    assert not [case for case in stock_cases if re.search("q1_0|q2_0", case)]
    assert log.count("runs flash attention") == 1


def test_a_share_of_the_cases():
    share = int(os.environ.get("FOVEAL_TEST_ROTATION", "0")) % SHARES
    assert_foveal_passes(supported()[0][share::SHARES])


def test_row_lists_sparse_hints_and_alibi():
    patterns = [
        "hs=64,.*nb=3,n_slices=[2-9]",
        "hsk=128,.*max_bias=8.*n_kv_max=512",
        "hsk=65,.*kv=113,nb=75,mask=1",
    ]
    assert_foveal_passes([first_with(pattern) for pattern in patterns])


def test_a_long_node_is_submitted_in_slices():
    if "llvmpipe" not in supported()[1]:
        pytest.skip("a GPU takes all of these cases in one slice")
    assert assert_foveal_passes([first_with("hs=64,.*nb=512,n_slices=1,")]) > 1


def test_the_switch_leaves_attention_to_ggml():
    ran = backend_ops("test", "-p", re.escape(first_with("hsk=72,hsv=64")), **OFF)
    assert "1/1 tests passed" in ran.stdout
    assert "Foveal is off" in ran.stderr
    assert "Foveal ran" not in ran.stderr


@pytest.mark.exhaustive
def test_all_of_the_cases():
    cases = supported()[0]
    for first in range(0, len(cases), 100):
        assert_foveal_passes(cases[first : first + 100])
