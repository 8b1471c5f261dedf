"""Qwen's sparse layer, step by step, with PyTorch beside its `select`."""

import json
import subprocess

from bench.isolation import REPOSITORY_ROOT
from bench.report import Report
from bench.table import align


def add_torch_select(report: Report, python: str, time_limit_seconds: float) -> None:
    rows = report["workloads"]
    shapes = json.dumps([[row["q_length"], row["kv_length"]] for row in rows])
    command = [python, "-m", "bench.peers.torch_select", shapes]
    try:
        process = subprocess.run(
            command, cwd=REPOSITORY_ROOT, capture_output=True, text=True, timeout=time_limit_seconds
        )
    except subprocess.TimeoutExpired:
        report["skipped"] = "ran past its time limit"
        return
    if process.returncode != 0:
        report["skipped"] = (process.stderr.strip().splitlines() or ["no output"])[-1]
        return
    for row, time in zip(rows, json.loads(process.stdout), strict=True):
        row["microseconds"]["torch_select"] = time


def format_layer(report: Report) -> str:
    rows = report["workloads"]
    cells = [
        [
            f"{row['q_length']:,} on {row['kv_length']:,}" + ("" if row["passed"] else " FAILED"),
            *(f"{time:,.1f}" for time in row["microseconds"].values()),
        ]
        for row in rows
    ]
    lines = [
        f"{report['device']['description']}; times are in microseconds.",
        *align([["queries on keys", *rows[0]["microseconds"]], *cells]),
    ]
    if "skipped" in report:
        lines.append(f"PyTorch's select was skipped: {report['skipped']}")
    return "\n".join(lines)
