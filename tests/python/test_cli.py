import json
import os
import subprocess
import sys

import pytest
from support import ROOT, foveal_command

VULKAN = ("--device", "vulkan")


def json_of(*arguments, **options):
    result = foveal_command(*arguments, "--json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_devices_lists_what_can_be_opened():
    first = json_of("devices")["devices"][0]
    assert json_of("devices", "--device", first["name"])["devices"] == [first]


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ({"VK_DRIVER_FILES": os.devnull}, "could not find a driver"),
        ({"LD_PRELOAD": ROOT / "build" / "libno_loader.so"}, "no Vulkan loader is installed"),
    ],
)
def test_a_machine_without_vulkan_takes_the_cpu_and_says_so(setting, words):
    environment = {**os.environ, **setting}
    environment.pop("VK_ADD_DRIVER_FILES", None)
    assert [found["name"] for found in json_of("devices", env=environment)["devices"]] == ["cpu"]
    report = json_of("check", "--filter", "causal-corner", env=environment)
    assert (report["device"]["name"], report["passed"]) == ("cpu", 3)

    demo = [ROOT / "build" / "demo", ROOT / "samples" / "smollm2_layer.safetensors"]
    assert "No GPU was found" in subprocess.check_output(demo, env=environment, text=True)

    no_webgpu = foveal_command("check", "--device", "webgpu", env=environment)
    assert no_webgpu.returncode == 2
    assert "wgpu-native is not installed" in no_webgpu.stderr or "no webgpu:0" in no_webgpu.stderr
    refused = foveal_command("check", "--device", "vulkan", env=environment)
    assert refused.returncode == 2
    assert words in refused.stderr


def test_plan_says_which_kernel_and_why():
    plan = json_of(
        "plan", "--profile", "amd", "--workload", "prefill-8k", "--without", "lane-layout"
    )
    assert [step["kernel"] for step in plan["steps"]] == ["prefill_matrix_shared"]
    assert any(reason.startswith("prefill_matrix: ") for reason in plan["passed_over"])
    text = foveal_command("plan", *VULKAN, "--kv-length", 9000, "--without", "subgroups").stdout
    assert "decode_tiled + reduce_splits" in text
    assert "no usable f16 matrices" in text


def test_a_profile_is_compiled_only_by_its_own_driver():
    refused = foveal_command("plan", "--device", "cpu", "--profile", "amd", "--compile")
    assert refused.returncode == 2
    assert "the profile's own driver" in refused.stderr


def test_report_is_one_markdown_text():
    result = foveal_command(
        "report", "--device", "cpu", "--check-seconds", 1, "--workload", "decode-1k"
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("## Foveal ")
    assert " passed, 0 failed, " in result.stdout
    name, microseconds, _, _, kernels = result.stdout.splitlines()[-1].strip("| ").split(" | ")
    assert (name, "decode\\_" in kernels) == ("decode-1k", True)
    assert float(microseconds) > 0


def test_check_counts_its_skips_and_says_why():
    report = json_of("check", *VULKAN, "--filter", "causal-corner", "--without", "subgroups")
    assert (report["passed"], report["failed"], report["skipped"]) == (3, 0, 6)
    reasons = [row["reason"] for row in report["results"] if row["verdict"] == "skipped"]
    assert all(
        any(word in why for word in ("matrices", "subgroups", "dot product")) for why in reasons
    )


def test_bench_measures_and_checks_a_shape_of_ones_own(device):
    shape = ("--q-heads", 4, "--kv-heads", 2, "--head-dim", 64)
    (row,) = json_of("bench", "--small", "--device", device.info.name, *shape)["workloads"]
    assert (row["name"], row["q_heads"]) == ("custom", 4)
    assert row["microseconds"] > 0
    assert 0 < row["error"] <= row["tolerance"]


def test_bench_applies_a_dtype_to_a_named_workload():
    (row,) = json_of("bench", "--small", "--workload", "decode-speech", "--dtype", "bf16")[
        "workloads"
    ]
    assert (row["name"], row["dtype"]) == ("decode-speech", "bfloat16")


def test_a_dense_mask_gives_a_workload_the_same_work(device):
    arguments = ("bench", "--small", "--device", device.info.name, "--workload", "prefill-window")
    (plain,), (masked,) = (
        json_of(*arguments, *flag)["workloads"] for flag in ([], ["--dense-mask"])
    )
    assert (plain["dense_mask"], masked["dense_mask"], masked["passed"]) == (False, True, True)
    assert masked["error"] == pytest.approx(plain["error"], rel=0.2)


@pytest.mark.parametrize(
    ("form", "workloads"),
    [
        ("--ggml", ["chunk-8k", "mla-decode", "decode-shared", "topk-decode", "block-decode"]),
        ("--ggml-tensors", ["verify-32k"]),
        ("--key-ranges", ["prefill-window"]),
        ("--packed", ["encoder"]),
    ],
)
def test_another_form_of_a_workload_is_right_too(form, workloads):
    names = [f"--workload={name}" for name in workloads]
    rows = json_of("bench", "--small", "--device", "cpu", form, *names)["workloads"]
    assert {row["name"] for row in rows if row["passed"]} == set(workloads)
    assert all(row["ggml_tensors"] == form.startswith("--ggml") for row in rows)


@pytest.mark.parametrize("flags", [[], ["--prepare"]])
def test_bench_times_the_start_of_a_process(flags):
    command = ["bench", "--start", *flags, "--small", "--workload", "decode-1k", *VULKAN]
    times = json_of(*command)
    assert times["passed"]
    # Whichever comes first has to compile.
    first = times["prepare_milliseconds" if flags else "first_call_milliseconds"]
    assert first > times["later_call_milliseconds"] > 0
    assert (times["prepare_milliseconds"] is None) == (not flags)


def rows_of_the_script(folder, *arguments):
    command = [sys.executable, "-m", "bench", "--small", "--output", folder / "bench.json"]
    subprocess.run([*command, *arguments], cwd=ROOT, check=True)
    return json.loads((folder / "bench.json").read_text())["workloads"]


def test_the_benchmark_script_times_a_real_device(device, tmp_path):
    arguments = ["--device", device.info.name, "--workload", "decode-1k", "--peers", "none"]
    (row,) = rows_of_the_script(tmp_path, *arguments)
    assert (row["name"], row["passed"]) == ("decode-1k", True)


@pytest.mark.wide
def test_the_cpu_benchmark_checks_its_peers_and_varies_the_threads(tmp_path):
    arguments = ["--device", "cpu", "--cpu-threads", "3", "--peers", "torch-f32,onnxruntime"]
    for row in rows_of_the_script(tmp_path, *arguments):
        timed = [peer for peer in row["peers"].values() if "microseconds" in peer]
        assert len(timed) == (1 if row["blocks"] else 2)
        assert all(result["error"] < 2e-3 for result in [row, *timed])
        assert row["speedup"] == min(peer["microseconds"] for peer in timed) / row["microseconds"]
        assert row["scaling"].keys() == {"1", "2", "3"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("plan", "--head-dim", 1100), "head size of 1100"),
        (("bench", "--workload", "decode-1k", "--batch", 2), "excludes"),
        (("bench", "--dense-mask", "--page-size", 16), "excludes"),
        (("bench", "--qwen-layer", "--ggml"), "excludes"),
        (("plan", "--dense-mask", "--window", 8), "needs causal"),
        (("plan", "--kernel", "fastest"), "fastest not in"),
        (("bench", "--kv-heads", 5), "does not divide"),
        (("bench", "--kv-length", 0), "nothing to compute"),
        (("check", "--filter", "no such case"), "no case has"),
        (("check", "--share", "3/2"), "--share is 3/2"),
        (("check", "--share", "1/0"), "--share is 1/0"),
        (("devices", "--device", "vulkan:99"), "there is no vulkan:99"),
    ],
)
def test_bad_arguments_are_named(arguments, words):
    result = foveal_command(*arguments)
    assert result.returncode == 2
    assert words in result.stderr


@pytest.mark.wide
def test_the_sparse_benchmarks_check_their_results(device):
    bench = ("bench", "--small", "--device", device.info.name)
    rows = json_of(*bench, "--workload", "block-decode", "--workload", "topk-decode")
    layer = json_of(*bench, "--qwen-layer")
    assert [row["passed"] for row in rows["workloads"] + layer["workloads"]] == [True] * 4
    assert {"layer", "select", "attend", "dense"} <= layer["workloads"][0]["microseconds"].keys()


def test_the_shares_of_a_check_make_up_the_whole():
    def cases(*share):
        report = json_of("check", "--device", "cpu", "--filter", "merge/", *share)
        return [result["case"] for result in report["results"]]

    first, second = cases("--share", "1/2"), cases("--share", "2/2")
    assert first
    assert second
    assert sorted(first + second) == sorted(cases())
