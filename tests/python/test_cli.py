import json
import os
import subprocess
import sys

import pytest
from support import ROOT, foveal_command


def json_of(*arguments, **options):
    result = foveal_command(*arguments, "--json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_devices_lists_what_can_be_opened():
    first = json_of("devices")["devices"][0]
    assert json_of("devices", "--device", first["name"])["devices"] == [first]


def test_a_machine_without_a_driver_gets_plain_words():
    environment = {**os.environ, "VK_DRIVER_FILES": os.devnull}
    environment.pop("VK_ADD_DRIVER_FILES", None)
    assert json_of("devices", env=environment) == {"devices": []}
    result = foveal_command("check", env=environment)
    assert result.returncode == 2
    assert "could not find a driver" in result.stderr


def test_plan_says_which_kernel_and_why():
    plan = json_of("plan", "--profile", "amd", "--workload", "prefill-8k")
    assert [step["kernel"] for step in plan["steps"]] == ["prefill_matrix_shared"]
    assert any(reason.startswith("prefill_matrix: ") for reason in plan["passed_over"])
    text = foveal_command("plan", "--kv-length", 9000, "--without", "matrices").stdout
    assert "decode_tiled + join_splits" in text
    assert "no usable f16 matrices" in text


def test_check_counts_its_skips_and_says_why():
    report = json_of("check", "--filter", "causal-corner", "--without", "matrices")
    assert (report["passed"], report["failed"], report["skipped"]) == (3, 0, 3)
    assert all(
        "matrices" in row["reason"] for row in report["results"] if row["verdict"] == "skipped"
    )


def test_bench_measures_and_checks_a_shape_of_ones_own():
    (row,) = json_of("bench", "--small", "--q-heads", 4, "--kv-heads", 2, "--head-dim", 64)[
        "workloads"
    ]
    assert (row["name"], row["q_heads"]) == ("custom", 4)
    assert row["microseconds"] > 0
    assert 0 < row["error"] <= row["tolerance"]


def test_bench_applies_a_dtype_to_a_named_workload():
    (row,) = json_of("bench", "--small", "--workload", "decode-speech", "--dtype", "bf16")[
        "workloads"
    ]
    assert (row["name"], row["dtype"]) == ("decode-speech", "bfloat16")


def test_the_benchmark_script_runs_the_real_command(tmp_path):
    output = tmp_path / "bench.json"
    arguments = ["--small", "--workload", "decode-speech", "--peers", "none", "--output", output]
    subprocess.run([sys.executable, "-m", "bench", *arguments], cwd=ROOT, check=True)
    (row,) = json.loads(output.read_text())["workloads"]
    assert (row["name"], row["passed"]) == ("decode-speech", True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("plan", "--head-dim", 600), "head size of 600"),
        (("bench", "--workload", "decode-1k", "--batch", 2), "excludes"),
        (("plan", "--kernel", "fastest"), "fastest not in"),
        (("bench", "--kv-heads", 5), "does not divide"),
        (("bench", "--kv-length", 0), "nothing to compute"),
        (("check", "--filter", "no such case"), "no case has"),
        (("devices", "--device", "vulkan:99"), "there is no vulkan:99"),
    ],
)
def test_bad_arguments_are_named(arguments, words):
    result = foveal_command(*arguments)
    assert result.returncode == 2
    assert words in result.stderr


@pytest.mark.wide
def test_the_sparse_benchmarks_check_their_results():
    rows = json_of("bench", "--small", "--workload", "block-decode", "--workload", "topk-decode")
    layer = json_of("bench", "--small", "--qwen-layer")
    assert [row["passed"] for row in rows["workloads"] + layer["workloads"]] == [True] * 4
    assert {"layer", "select", "attend", "dense"} <= layer["workloads"][0]["microseconds"].keys()
