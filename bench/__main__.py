"""Times Foveal and then each peer on the same workloads, prints a table and writes JSON."""

import argparse
import os
import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench import webgpu
from bench.catalog import CPU_PEERS, LLAMA_PEERS, PEERS, TORCH_PEERS, WEBGPU_PEERS, reason_to_skip
from bench.cpu import CpuBenchmark, chosen_workloads, format_cpu_report, threads_of
from bench.isolation import run_peer
from bench.layer import add_torch_select, format_layer
from bench.report import (
    FovealError,
    Report,
    add_ggml_run,
    describe_device,
    run_foveal,
    speedup,
    write_atomically,
)
from bench.table import format_report
from bench.workload import Workload

ALL_PEERS = PEERS + CPU_PEERS + WEBGPU_PEERS


def parse_peers(text: str) -> list[str]:
    names = [] if text == "none" else text.split(",")
    for name in names:
        if name not in ALL_PEERS:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(ALL_PEERS)}")
    return [peer for peer in ALL_PEERS if peer in names]


def parse_threads(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def parse_program(name: str) -> str:
    if not (path := shutil.which(name)):
        raise argparse.ArgumentTypeError(f"there is no program {name!r}")
    return os.path.abspath(path)


def parse_options(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("--foveal", type=Path, default="build/foveal", help="a program or .mjs (%(default)s)")
    add("--device", help="Foveal's device, such as vulkan:0, webgpu or cpu")
    add("--cpu-threads", type=parse_threads, help="for all libraries; one a processor by default")
    add("--workload", action="append", default=[], help="run only this one; may be repeated")
    add("--qwen-layer", action="store_true", help="time that instead, step by step")
    add("--ggml", action="store_true", help="only ggml's inputs, and so only llama.cpp as a peer")
    add("--small", action="store_true", help="shrink the shapes, for software devices")
    add("--peers", type=parse_peers, help=f"some of {','.join(ALL_PEERS)}, or none")
    add(
        "--llama-dir",
        type=Path,
        default=os.environ.get("FOVEAL_LLAMA_DIR") or None,
        help="the folder of libggml-base.so and libggml-vulkan.so ($FOVEAL_LLAMA_DIR)",
    )
    add(
        "--torch-python",
        type=parse_program,
        default=sys.executable,
        help="a Python that has PyTorch with CUDA",
    )
    add("--node", default="node", help="runs ONNX Runtime on WebGPU, and a .mjs (%(default)s)")
    add(
        "--node-modules",
        type=Path,
        default=os.environ.get("FOVEAL_NODE_MODULES") or None,
        help="the folder that holds onnxruntime-node ($FOVEAL_NODE_MODULES)",
    )
    add("--time-limit", type=float, default=300, help="seconds for each peer (%(default)s)")
    add("--output", type=Path, default="build/bench.json", help="the JSON report (%(default)s)")
    return parser.parse_args(arguments)


def foveal_program(options: argparse.Namespace) -> list[str]:
    interpreter = [options.node] if options.foveal.suffix == ".mjs" else []
    return [*interpreter, str(options.foveal)]


def foveal_arguments(options: argparse.Namespace) -> list[str]:
    arguments = ["--device", options.device] if options.device else []
    for name in options.workload:
        arguments += ["--workload", name]
    if options.cpu_threads:
        arguments += ["--cpu-threads", str(options.cpu_threads)]
    if options.small:
        arguments.append("--small")
    if options.ggml:
        arguments.append("--ggml")
    if options.qwen_layer:
        arguments.append("--qwen-layer")
    return arguments


def add_peer(report: Report, peer: str, options: argparse.Namespace) -> None:
    rows = []
    for row in report["workloads"]:
        if reason := reason_to_skip(peer, Workload.from_row(row), row["peers"]):
            row["peers"][peer] = {"skipped": reason}
        else:
            rows.append(row)

    job = {
        "peer": peer,
        "device": report["device"],
        "small": options.small,
        "llama_dir": str(options.llama_dir.absolute()) if options.llama_dir else None,
        # The worker runs in another folder.
        "node": os.path.abspath(options.node) if os.path.dirname(options.node) else options.node,
        "node_modules": str(options.node_modules.absolute()) if options.node_modules else None,
        "time_limit": options.time_limit,
    }
    python = options.torch_python if peer in TORCH_PEERS else sys.executable
    workloads = [Workload.from_row(row) for row in rows]
    start = time.monotonic()
    run = run_peer(job, workloads, options.time_limit, (python, "-m", "bench.worker"))
    print(f"bench: {peer} took {time.monotonic() - start:.1f} s", file=sys.stderr)
    report["peers"][peer] = run.description
    for row, result in zip(rows, run.results, strict=True):
        row["peers"][peer] = result
        row["speedup"] = speedup(row)
        if "skipped" in result and "log" in result:
            print(f"bench: {peer} on {row['name']} said:\n{result['log']}", file=sys.stderr)


def peers_among(available: Sequence[str], options: argparse.Namespace) -> Sequence[str]:
    peers: Sequence[str] = available if options.peers is None else options.peers
    if foreign := [peer for peer in peers if peer not in available]:
        raise FovealError(f"{foreign[0]} is no peer in this run; it has {', '.join(available)}")
    return peers


# The four below write the report after every step, so an interrupted run keeps what it measured.


def bench_cpu(options: argparse.Namespace, device: dict[str, Any]) -> Report:
    peers = peers_among(CPU_PEERS, options)
    benchmark = CpuBenchmark(
        device,
        chosen_workloads(options.workload, options.small),
        options.cpu_threads or threads_of(device),
        options.small,
        options.time_limit,
    )
    for report in benchmark.reports(peers):
        write_atomically(report, options.output)
    print(format_cpu_report(report, peers))
    return report


def bench_gpu(options: argparse.Namespace) -> Report:
    peers = peers_among(LLAMA_PEERS if options.ggml else PEERS, options)
    program, arguments = foveal_program(options), foveal_arguments(options)
    report = run_foveal(program, arguments)
    # Foveal also shrinks the shapes unasked, on a software driver.
    options.small = report.get("small", options.small)
    write_atomically(report, options.output)
    if not options.ggml and options.llama_dir and set(peers) & set(LLAMA_PEERS):
        add_ggml_run(report, program, arguments)
        write_atomically(report, options.output)
    for peer in peers:
        add_peer(report, peer, options)
        write_atomically(report, options.output)
    print(format_report(report, peers))
    return report


def bench_webgpu(options: argparse.Namespace) -> Report:
    peers = peers_among(WEBGPU_PEERS, options)
    options.workload = options.workload or webgpu.DEFAULT_WORKLOADS
    program, arguments = foveal_program(options), foveal_arguments(options)
    report = webgpu.run_portable(program, arguments)
    options.small = report["small"]
    write_atomically(report, options.output)
    webgpu.add_featured(report, program, arguments)
    write_atomically(report, options.output)
    for peer in peers:
        add_peer(report, peer, options)
        webgpu.add_speedups(report)
        write_atomically(report, options.output)
    print(webgpu.format_webgpu_report(report, peers))
    return report


def bench_layer(options: argparse.Namespace, is_cpu: bool) -> Report:
    report = run_foveal(foveal_program(options), foveal_arguments(options))
    write_atomically(report, options.output)
    if options.peers != [] and not is_cpu:
        add_torch_select(report, options.torch_python, options.time_limit)
        write_atomically(report, options.output)
    print(format_layer(report))
    return report


def bench_device(options: argparse.Namespace) -> Report:
    is_webgpu = options.foveal.suffix == ".mjs" or (options.device or "").startswith("webgpu")
    if is_webgpu:
        options.device = options.device or "webgpu"
        device = {"name": options.device}
    else:
        device = describe_device(foveal_program(options), options.device)
    is_cpu = device["name"].startswith("cpu")
    if options.ggml and (is_cpu or device["name"].startswith("webgpu") or options.qwen_layer):
        raise FovealError("--ggml compares with llama.cpp's Vulkan attention; use `foveal bench`")
    if options.qwen_layer:
        return bench_layer(options, is_cpu)
    if device["name"].startswith("webgpu"):
        return bench_webgpu(options)
    return bench_cpu(options, device) if is_cpu else bench_gpu(options)


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 0, or 1 if one of Foveal's checks failed, or 2 for an error."""
    options = parse_options(arguments)
    try:
        report = bench_device(options)
    except (FovealError, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 2
    rows = report["workloads"]
    checked = rows + [row[run] for row in rows for run in ("featured", "ggml") if run in row]
    return 0 if all(figures["passed"] for figures in checked) else 1


if __name__ == "__main__":
    sys.exit(main())
