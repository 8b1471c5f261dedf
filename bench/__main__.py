"""Times Foveal and then each peer on the same workloads, prints a table and writes JSON."""

import argparse
import os
import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from bench.catalog import PEERS, TORCH_PEERS, reason_to_skip
from bench.isolation import run_peer
from bench.layer import add_torch_select, format_layer
from bench.report import FovealError, Report, run_foveal, speedup, write_atomically
from bench.table import format_report
from bench.workload import Workload


def parse_peers(text: str) -> list[str]:
    names = [] if text == "none" else text.split(",")
    for name in names:
        if name not in PEERS:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(PEERS)}")
    return [peer for peer in PEERS if peer in names]


def parse_program(name: str) -> str:
    if not (path := shutil.which(name)):
        raise argparse.ArgumentTypeError(f"there is no program {name!r}")
    return os.path.abspath(path)


def parse_options(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("--foveal", type=Path, default="build/foveal", help="the command line (%(default)s)")
    add("--device", help="Foveal's device, such as vulkan:0")
    add("--workload", action="append", default=[], help="run only this one; may be repeated")
    add("--qwen-layer", action="store_true", help="time that instead, step by step")
    add("--small", action="store_true", help="shrink the shapes, for software devices")
    add("--peers", type=parse_peers, default=PEERS, help=f"some of {','.join(PEERS)}, or none")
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
    add("--time-limit", type=float, default=120, help="seconds for each peer (%(default)s)")
    add("--output", type=Path, default="build/bench.json", help="the JSON report (%(default)s)")
    return parser.parse_args(arguments)


def foveal_arguments(options: argparse.Namespace) -> list[str]:
    arguments = ["--device", options.device] if options.device else []
    for name in options.workload:
        arguments += ["--workload", name]
    if options.small:
        arguments.append("--small")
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
    }
    python = options.torch_python if peer in TORCH_PEERS else sys.executable
    workloads = [Workload.from_row(row) for row in rows]
    run = run_peer(job, workloads, options.time_limit, (python, "-m", "bench.worker"))
    report["peers"][peer] = run.description
    for row, result in zip(rows, run.results, strict=True):
        row["peers"][peer] = result
        row["speedup"] = speedup(row)


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 0, or 1 if one of Foveal's checks failed, or 2 if Foveal gave no report."""
    options = parse_options(arguments)
    try:
        report = run_foveal(options.foveal, foveal_arguments(options))
    except FovealError as error:
        print(f"bench: {error}", file=sys.stderr)
        return 2

    # Foveal also shrinks the shapes unasked, on a software driver.
    options.small = report.get("small", options.small)
    # Written after every step, so that an interrupted run keeps what it measured.
    write_atomically(report, options.output)
    if options.qwen_layer:
        if options.peers:
            add_torch_select(report, options.torch_python, options.time_limit)
            write_atomically(report, options.output)
        print(format_layer(report))
    else:
        for peer in options.peers:
            start = time.monotonic()
            add_peer(report, peer, options)
            write_atomically(report, options.output)
            print(f"bench: {peer} took {time.monotonic() - start:.1f} s", file=sys.stderr)
        print(format_report(report, options.peers, show_bars=not options.small))
    return 0 if all(row["passed"] for row in report["workloads"]) else 1


if __name__ == "__main__":
    sys.exit(main())
