"""The benchmark harness, with stand-ins for Foveal's command line and for the peers."""

import json
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from types import SimpleNamespace

import foveal
import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))

from bench import (  # noqa: E402
    catalog,
    check,
    cliffs,
    cpu,
    isolation,
    report,
    table,
    timing,
    webgpu,
    worker,
)
from bench.inputs import random_inputs  # noqa: E402
from bench.peers import host, llama_layout, onnx_model, ort_profile  # noqa: E402
from bench.peers.interface import UnavailableError  # noqa: E402
from bench.peers.webgpu_onnxruntime import OrtWebGpuPeer  # noqa: E402
from bench.workload import LocalStrided, Workload  # noqa: E402

PREFILL = Workload(
    name="prefill-1k",
    batch=2,
    q_heads=6,
    kv_heads=2,
    q_length=20,
    kv_length=20,
    head_dim=32,
    causal=True,
    window=0,
    dtype="float16",
)
WINDOWED = replace(PREFILL, name="prefill-window", kv_length=30, window=7)
DECODE = replace(PREFILL, name="decode-1k", q_length=1, kv_length=5000, causal=False)
BLOCKS = replace(PREFILL, name="block-prefill", kv_length=90, blocks=LocalStrided(16, 1, 3, 3))
LATENT = replace(DECODE, name="mla-decode", kv_heads=1, value_dim=24, values_in_keys=True)
SHARED = replace(DECODE, name="decode-shared", scattered_run=16)
DEVICE = {"name": "vulkan:0", "description": "A card", "driver": "1.0", "is_software": False}


def foveal_row(workload, **changes):
    figures = {"microseconds": 10.0, "error": 3e-4, "tflops": 1.5, "gigabytes_per_second": 480.0}
    return {**asdict(workload), **figures, "passed": True, **changes}


def dense_attention(workload, inputs):
    """[batch, q_length, q_heads, head_dim], with the mask that llama.cpp is given."""
    q, k, v = (t.pool[t.rows].astype(np.float64) for t in (inputs.q, inputs.k, inputs.v))
    k, v = (np.repeat(t, workload.q_heads // workload.kv_heads, axis=2) for t in (k, v))
    mask = llama_layout.attention_mask(workload)[..., : workload.kv_length]
    mask = np.tile(mask, (1, workload.q_heads // workload.mask_heads, 1, 1))
    weights = np.exp(np.einsum("bshd,blhd->bhsl", q, k) / np.sqrt(workload.head_dim) + mask)
    return np.einsum("bhsl,blhd->bshd", weights / weights.sum(axis=-1, keepdims=True), v)


@pytest.mark.parametrize(
    "workload", [PREFILL, WINDOWED, DECODE, BLOCKS, LATENT, SHARED], ids=lambda w: w.name
)
def test_pooled_reference_equals_dense_attention(workload):
    inputs = random_inputs(workload)
    output = dense_attention(workload, inputs)
    assert check.worst_row_error(workload, inputs, output.__getitem__) < 1e-12


@pytest.mark.parametrize(("factor", "is_timed"), [(1.001, True), (2.0, False), (np.nan, False)])
def test_a_peer_with_wrong_output_gets_no_time(factor, is_timed):
    inputs = random_inputs(PREFILL)
    output = dense_attention(PREFILL, inputs)
    output[-1, -1, -1] *= factor
    attention = SimpleNamespace(
        inputs=inputs, cache_count=1, record=lambda calls: lambda: 1.0, read_row=output.__getitem__
    )
    peer = SimpleNamespace(load=lambda *_: nullcontext(attention))
    assert ("microseconds" in worker.measure(peer, PREFILL, timing.SMALL)) == is_timed


def test_llama_mask_hides_the_padding_and_keys_outside_the_window():
    mask = llama_layout.attention_mask(WINDOWED)
    assert mask.shape == (2, 1, 20, 256)
    assert np.flatnonzero(mask[1, 0, 0] == 0).tolist() == list(range(4, 11))
    assert np.isneginf(mask[..., 30:]).all()


def test_the_peers_get_the_layout_that_foveal_builds():
    layout = foveal.BlockLayout.local_strided(90, 16, local_blocks=1, stride=3, layouts=3)
    for head in range(3):
        listed = layout.columns[head, slice(*layout.row_offsets[head, -2:])]
        np.testing.assert_array_equal(np.unique(BLOCKS.visible_keys(head, 19) // 16), listed)


def test_q8_blocks_decode_to_the_values_that_are_checked_against():
    pool = random_inputs(replace(DECODE, head_dim=64)).k.pool
    packed, values = llama_layout.quantize_q8(pool)
    blocks = packed.view([("scale", "<f2"), ("codes", "i1", 32)])
    decoded = blocks["scale"].astype(np.float32)[..., None] * blocks["codes"]
    np.testing.assert_array_equal(decoded.reshape(pool.shape), values)
    np.testing.assert_allclose(values, pool, atol=0.025)


def test_timing_warms_up_rotates_whole_turns_and_hides_the_submission():
    cache_count = timing.FULL.cache_count(DECODE, cache_bytes=4 << 20)
    assert cache_count == 100
    assert timing.FULL.cache_count(replace(PREFILL, q_length=65), cache_bytes=4 << 20) == 1
    busy_seconds = 0.0

    def record(call_count):
        assert call_count % cache_count == 0

        def replay():
            nonlocal busy_seconds
            seconds = 100e-6 + call_count * (10e-6 if busy_seconds > 0.7 else 20e-6)
            busy_seconds += seconds
            return seconds

        return replay

    time = timing.microseconds_per_call(record, cache_count, timing.FULL)
    assert time == pytest.approx(10, rel=0.02)


def test_peers_are_asked_only_for_what_they_compute():
    def peers_for(workload, earlier):
        return [p for p in catalog.PEERS if not catalog.reason_to_skip(p, workload, earlier)]

    llama = list(catalog.LLAMA_PEERS)
    assert peers_for(replace(DECODE, dtype="int8"), {}) == llama
    assert peers_for(WINDOWED, {}) == [*llama, "flex"]
    assert "efficient" in peers_for(PREFILL, {"flash": {"skipped": "no kernel"}})
    assert "efficient" not in peers_for(PREFILL, {"cudnn": {"microseconds": 1.0}})


FAULTY_WORKER = """
import json, sys, time
with open(sys.argv[2], "w", buffering=1) as results:
    print(json.dumps({"description": "stand-in"}), file=results)
    for row in json.load(open(sys.argv[1]))["workloads"]:
        if row["name"] == "crash":
            raise RuntimeError("device lost")
        if row["name"] == "hang":
            time.sleep(60)
        print(json.dumps({"microseconds": 5.0, "error": 0.0}), file=results)
"""


def test_a_crash_costs_one_row_and_a_hang_only_the_rows_from_there_on():
    workloads = [replace(PREFILL, name=name) for name in ("a", "crash", "b", "hang", "c")]
    run = isolation.run_peer({}, workloads, 2.0, [sys.executable, "-S", "-c", FAULTY_WORKER])
    assert run.description == "stand-in"
    assert [result.get("skipped") for result in run.results] == [
        None,
        "crashed (exit status 1): RuntimeError: device lost",
        None,
        "ran past its time limit",
        "ran past its time limit",
    ]


def test_the_speed_up_is_for_ggmls_inputs_and_over_the_faster_mode():
    times = {"llama": 40.0, "llama-no-coopmat2": 25.0, "cudnn": 5.0}
    peers = {peer: {"microseconds": time, "error": 1e-3} for peer, time in times.items()}
    row = foveal_row(PREFILL, peers=peers, ggml=foveal_row(PREFILL, microseconds=12.5))
    row["speedup"] = report.speedup(row)
    whole = {"device": DEVICE, "peers": dict.fromkeys(peers, "stand-in"), "workloads": [row]}
    text = " ".join(table.format_report(whole, list(peers)).split())
    assert "TFLOP/s 5.0 12.5 3.0e-04 40.0 25.0 2.00x" in text


def shell_script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def run_bench(*arguments):
    command = [sys.executable, "-m", "bench", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=60)


def test_a_failed_check_and_a_missing_peer_are_both_reported(tmp_path):
    rows = [foveal_row(PREFILL), foveal_row(DECODE, passed=False, error=None)]
    command, output = tmp_path / "foveal", tmp_path / "new" / "bench.json"
    printed = json.dumps({"devices": [DEVICE], "device": DEVICE, "workloads": rows})
    shell_script(command, f"echo \"$@\" >&2\necho '{printed}'\nexit 1")

    passed_on = "--device vulkan --workload prefill-1k --workload decode-1k --small"
    own = ["--foveal", command, "--output", output, "--peers", "llama", "--llama-dir", tmp_path]
    process = run_bench(*own, *passed_on.split())

    assert process.returncode == 1
    assert f"bench --json {passed_on}" in process.stderr
    assert "FAILED" in process.stdout
    assert f"bench --json {passed_on} --ggml" in process.stderr
    assert list(output.parent.iterdir()) == [output]
    written = json.loads(output.read_text())["workloads"][0]
    reason = written["peers"]["llama"]["skipped"]
    assert "cannot open shared object" in reason
    assert reason in process.stdout
    assert written.pop("ggml")["microseconds"] == 10
    assert written == {**rows[0], "peers": {"llama": {"skipped": reason}}, "speedup": None}


def test_a_report_keeps_its_link_and_its_mode(tmp_path):
    target = tmp_path / "target"
    target.touch(0o600)
    (tmp_path / "bench.json").symlink_to("target")
    report.write_atomically({"small": True}, tmp_path / "bench.json")
    assert json.loads(target.read_text()) == {"small": True}
    assert target.stat().st_mode & 0o777 == 0o600


def test_a_report_that_cannot_be_written_is_no_failed_check(tmp_path):
    printed = json.dumps({"devices": [DEVICE], "device": DEVICE, "workloads": []})
    shell_script(tmp_path / "foveal", f"echo '{printed}'")
    process = run_bench("--foveal", tmp_path / "foveal", "--output", tmp_path)
    assert process.returncode == 2
    assert str(tmp_path) in process.stderr


def test_the_cpu_peers_get_as_many_threads_as_foveal_has():
    assert cpu.threads_of({"driver": foveal.Device("cpu", cpu_threads=3).info.driver}) == 3


def test_a_missing_command_line_is_an_error(tmp_path):
    process = run_bench("--foveal", tmp_path / "absent", "--output", tmp_path / "bench.json")
    assert process.returncode == 2
    assert "cannot run" in process.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.wide
@pytest.mark.parametrize("workload", [PREFILL, DECODE], ids=lambda w: w.name)
def test_the_written_model_is_the_attention_that_is_checked(workload):
    import onnxruntime

    workload = replace(workload, batch=1)
    inputs = random_inputs(workload)
    q, k, v = (host.expanded(tensor, "float16") for tensor in (inputs.q, inputs.k, inputs.v))
    feeds, attributes = host.onnx_node(workload, q, k, v)
    session = onnxruntime.InferenceSession(onnx_model.attention_model(feeds, attributes))
    output = session.run(["output"], feeds)[0].reshape(*inputs.q.rows.shape, -1)
    assert check.worst_row_error(workload, inputs, output.__getitem__) < 2e-3


def profile_of(calls):
    """Each call is a list of kernels with their durations."""
    events = []
    for kernels in calls:
        node = {"name": "FlashAttention", "dur": 900, "args": {"provider": "SomeProvider"}}
        events.append({"cat": "Node", **node})
        for name, duration in kernels:
            events.append({"cat": "Api", "name": f"&GroupQueryAttention&{name}", "dur": duration})
    return events


def test_a_profile_gives_the_median_of_the_attention_kernels_after_the_warm_up():
    def call(duration):
        return [
            ("TransferBSDToBNSH", 3),
            ("TransferBSDToBNSH", 4),
            ("CopyKVCache", 50),
            ("FlashAttentionDecodeQKV", duration),
            ("FlashAttentionDecodeVxReduce", 5),
        ]

    events = profile_of(map(call, [500, 400, 300, 30, 31, 90, 90, 20, 20]))
    times = ort_profile.kernel_times(events, warm_up_calls=3, sample_calls=2, sample_count=3)
    assert times.samples == [35.5, 95, 25]
    assert times.median == 35.5
    assert times.summed == {"FlashAttentionDecodeQKV": 30.5, "FlashAttentionDecodeVxReduce": 5}
    assert times.left_out == {"TransferBSDToBNSH": 7, "CopyKVCache": 50}


@pytest.mark.parametrize(
    ("calls", "reason"),
    [
        ([[], []], "lack timestamps; the providers that ran: SomeProvider"),
        ([[("FlashAttention", 9)], []], "2 calls did not all run the same kernels"),
        ([[("Renamed", 9)]] * 2, "no kernel is known to be attention: Renamed"),
    ],
)
def test_an_unexpected_profile_gives_a_reason_and_no_time(calls, reason):
    with pytest.raises(UnavailableError, match=reason):
        ort_profile.kernel_times(profile_of(calls), warm_up_calls=1, sample_calls=1, sample_count=1)


@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        ("echo Error: device lost; exit 3", "crashed (exit status 3): Error: device lost"),
        ("exec sleep 60", "ran past its time limit"),
    ],
)
def test_a_failure_in_node_keeps_its_log(tmp_path, ending, reason):
    (tmp_path / "onnxruntime-node").mkdir()
    node = shell_script(tmp_path / "node", f'[ -z "$3" ] && exit\necho compiling\n{ending}')
    result = worker.measure(OrtWebGpuPeer(str(node), tmp_path, 1.5), PREFILL, timing.SMALL)
    assert result["skipped"] == reason
    assert result["log"].startswith("compiling\n")


def webgpu_stand_in(path, matrix_passes=True, portable_kernel="prefill_tiled"):
    """A command line whose prefill is five times as fast with matrices, and whose decode is not."""

    def printing(**prefill):
        rows = [foveal_row(PREFILL, **prefill), foveal_row(DECODE, kernels="decode_tiled")]
        device = {**DEVICE, "name": "webgpu"}
        return f"echo '{json.dumps({'device': device, 'small': False, 'workloads': rows})}'"

    portable = printing(kernels=portable_kernel)
    matrix = printing(kernels="prefill_matrix", microseconds=2.0, passed=matrix_passes)
    choice = f'case "$*" in *"--without subgroups"*) {portable};; *) {matrix};; esac'
    return shell_script(path, f'echo "$@" >&2\n{choice}')


@pytest.mark.parametrize(
    ("matrix_passes", "matrix_cells"),
    [(True, "2.0 3.0e-04 15.00x"), (False, "2.0 3.0e-04 FAILED 15.00x")],
)
def test_webgpu_reports_each_kind_of_kernel(tmp_path, matrix_passes, matrix_cells):
    program = [str(webgpu_stand_in(tmp_path / "foveal", matrix_passes))]
    whole = webgpu.run_portable(program, [])
    webgpu.add_featured(whole, program, [])
    (peer,) = catalog.WEBGPU_PEERS
    whole["peers"][peer] = "stand-in"
    for row in whole["workloads"]:
        kernels = {"summed": {"FlashAttention": 30.0}, "left_out": {"CopyKVCache": 4.0}}
        row["peers"][peer] = {"microseconds": 30.0, "error": 1e-3, **kernels}
    webgpu.add_speedups(whole)

    text = " ".join(webgpu.format_webgpu_report(whole, [peer]).split())
    assert f"prefill-1k 30.0 10.0 3.0e-04 3.00x {matrix_cells}" in text
    assert "decode-1k 30.0 10.0 3.0e-04 3.00x - - -" in text
    assert "featured skipped decode-1k: its kernels use no optional feature" in text
    assert "summed FlashAttention 30.0; left out CopyKVCache 4.0" in text


def test_a_matrix_kernel_is_never_reported_as_portable(tmp_path):
    program = webgpu_stand_in(tmp_path / "foveal", portable_kernel="prefill_matrix")
    with pytest.raises(report.FovealError, match="despite --without subgroups"):
        webgpu.run_portable([str(program)], [])


@pytest.mark.parametrize(
    ("has_package", "reason"), [(False, "there is no onnxruntime-node in"), (True, "cannot run")]
)
def test_webgpu_reports_a_missing_package_or_node(tmp_path, has_package, reason):
    if has_package:
        (tmp_path / "onnxruntime-node").mkdir()
    program, output = webgpu_stand_in(tmp_path / "foveal"), tmp_path / "bench.json"
    absent = ["--node", tmp_path / "node", "--node-modules", tmp_path]
    process = run_bench("--device", "webgpu", "--foveal", program, "--output", output, *absent)

    assert process.returncode == 0
    assert "--workload topk-decode --without subgroups" in process.stderr
    assert f"onnxruntime-webgpu skipped prefill-1k, decode-1k: {reason}" in process.stdout
    prefill = json.loads(output.read_text())["workloads"][0]
    assert (prefill["microseconds"], prefill["speedup"]) == (10, None)
    assert (prefill["featured"]["microseconds"], prefill["featured"]["speedup"]) == (2, None)


def test_a_module_runs_in_node_and_its_failed_matrix_check_fails_the_run(tmp_path):
    node = webgpu_stand_in(tmp_path / "node", matrix_passes=False)
    own = ["--node", node, "--output", tmp_path / "bench.json", "--peers", "none"]
    process = run_bench("--foveal", "tool.mjs", "--workload", "decode-1k", *own)
    assert process.returncode == 1
    assert "tool.mjs bench --json --device webgpu --workload decode-1k\n" in process.stderr
    assert "FAILED" in process.stdout


def test_a_shape_is_judged_by_the_rate_that_bounds_it():
    decode = {"name": "decode-32k", "gigabytes_per_second": 2000}
    prefill = {"name": "prefill-8k", "tflops": 300}
    assert cliffs.cost_ratio({"gigabytes_per_second": 1000, "tflops": 3}, [decode, prefill]) == 2
    assert cliffs.cost_ratio({"gigabytes_per_second": 20, "tflops": 200}, [decode, prefill]) == 1.5


@pytest.mark.wide
def test_the_sweep_for_cliffs_runs_the_shapes_that_it_names(tmp_path):
    program, output = str(ROOT / "build" / "foveal"), tmp_path / "cliffs.json"
    assert (
        cliffs.main(["--foveal", program, "--output", str(output), "--device=cpu", "--small"]) == 0
    )
    rows = {row["name"]: row for row in json.loads(output.read_text())["shapes"]}
    assert len(rows) == len(list(cliffs.shapes()))
    row = rows["prefill-d256 head_dim=192"]
    assert (row["head_dim"], row["q_heads"], row["causal"]) == (192, 24, True)
    assert rows["decode-32k dtype=bf16"]["dtype"] == "bfloat16"
