"""Runs a peer in worker processes, and turns their crashes and hangs into stated reasons."""

import json
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from bench.catalog import PeerResult
from bench.workload import Workload

REPOSITORY_ROOT = Path(__file__).resolve().parent.parent
MAX_MESSAGE_LENGTH = 200


@dataclass
class PeerRun:
    description: str | None = None  # None if the peer never opened a device
    results: list[PeerResult] = field(default_factory=list)  # one per workload, in order


def run_peer(
    job: dict[str, Any],
    workloads: Sequence[Workload],
    time_limit_seconds: float,
    command: Sequence[str],
) -> PeerRun:
    """After a crash, a new worker carries on from the next workload, within the same limit."""
    deadline = time.monotonic() + time_limit_seconds
    run = PeerRun()
    while remaining := workloads[len(run.results) :]:
        rows = [asdict(workload) for workload in remaining]
        lines, ending = _run_worker(command, {**job, "workloads": rows}, deadline)
        opening = lines[0] if lines else {"skipped": ending}
        if "skipped" in opening:
            run.results += [opening] * len(remaining)
            break
        run.description = opening["description"]
        run.results += lines[1:]
        unfinished_count = len(workloads) - len(run.results)
        lost_count = unfinished_count if time.monotonic() >= deadline else min(unfinished_count, 1)
        run.results += [{"skipped": ending}] * lost_count
    return run


def _run_worker(
    command: Sequence[str], job: dict[str, Any], deadline: float
) -> tuple[list[dict[str, Any]], str]:
    """The lines that the worker finished, and why it wrote no more."""
    with tempfile.TemporaryDirectory(prefix="foveal-bench-") as folder:
        job_path, results_path, log_path = (Path(folder, n) for n in ("job", "results", "log"))
        job_path.write_text(json.dumps(job))
        results_path.touch()
        # Files, not pipes: libraries print what they like, and their children keep pipes open.
        with log_path.open("w") as log:
            try:
                status = subprocess.run(
                    [*command, job_path, results_path],
                    cwd=REPOSITORY_ROOT,
                    stdout=log,
                    stderr=log,
                    timeout=max(0.0, deadline - time.monotonic()),
                ).returncode
            except subprocess.TimeoutExpired:
                status = None
        output = log_path.read_text(errors="replace")
        if status != 0:
            sys.stderr.write(output)
        whole_lines = results_path.read_text().split("\n")[:-1]
        return [json.loads(line) for line in whole_lines], describe_ending(status, output)


def describe_ending(status: int | None, output: str) -> str:
    """Why a process stopped. Its status is None if it ran out of time."""
    if status is None:
        return "ran past its time limit"
    cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    # Advice or a native backtrace often follows the line that says what went wrong.
    messages = re.findall(r"^\S*Error: .*|^.*GGML_ASSERT.*|what\(\):.*", output, re.MULTILINE)
    last = (messages or output.strip().splitlines() or ["no output"])[-1]
    return f"crashed ({cause}): {last[:MAX_MESSAGE_LENGTH]}"
