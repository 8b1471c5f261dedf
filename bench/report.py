"""The report: Foveal's own JSON, with the peers' results added to each workload."""

import json
import os
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from bench.catalog import LLAMA_PEERS, times_of
from bench.workload import Workload

Report = dict[str, Any]


class FovealError(Exception):
    """There is no report of Foveal's to add the peers to."""


def _ask(
    program: Sequence[str], subcommand: str, arguments: Sequence[str], expected_key: str
) -> Report:
    command = [*program, subcommand, "--json", *arguments]
    try:
        process = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    except OSError as error:
        raise FovealError(f"cannot run {program[0]}: {error.strerror}") from error
    try:
        report = json.loads(process.stdout)
    except json.JSONDecodeError:
        report = None
    # A failed check is status 1, and still has a report.
    if process.returncode not in (0, 1) or not (
        isinstance(report, dict) and expected_key in report
    ):
        raise FovealError(f"{' '.join(command)} gave no report (status {process.returncode})")
    return report


def describe_device(program: Sequence[str], name: str | None) -> dict[str, Any]:
    """Without a name, the best one."""
    arguments = ["--device", name] if name else []
    return dict(_ask(program, "devices", arguments, "devices")["devices"][0])


def run_foveal(program: Sequence[str], arguments: Sequence[str]) -> Report:
    report = _ask(program, "bench", arguments, "workloads")
    report["peers"] = {}
    for row in report["workloads"]:
        row.update(peers={}, speedup=None)
    return report


def add_ggml_run(report: Report, program: Sequence[str], arguments: Sequence[str]) -> None:
    """Each row's "ggml" gets Foveal's figures for the inputs that llama.cpp takes."""
    others = run_foveal(program, [*arguments, "--ggml"])["workloads"]
    for row, other in zip(report["workloads"], others, strict=True):
        row["ggml"] = own_figures(other)


def own_figures(row: dict[str, Any]) -> dict[str, Any]:
    """Of a second run, without what its row shares with that of the first."""
    shared = {"peers", *(field.name for field in fields(Workload))}
    return {key: value for key, value in row.items() if key not in shared}


def speedup(row: dict[str, Any], rivals: tuple[str, ...] = LLAMA_PEERS) -> float | None:
    """Foveal's speed-up over the fastest of the rivals, if any ran, on the same inputs."""
    times, own = times_of(rivals, row["peers"]), row.get("ggml", row)["microseconds"]
    return min(times) / own if times and own else None


def write_atomically(report: Report, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps(report, indent=2) + "\n"
    if path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
        path.write_text(text)
        return
    path = path.resolve()
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.touch()
        if path.exists():
            shutil.copymode(path, partial)
        partial.write_text(text)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
