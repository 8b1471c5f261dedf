"""The CPU back end beside PyTorch and ONNX Runtime, and how it gains from more threads."""

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from bench.catalog import CPU_PEERS
from bench.isolation import PeerRun, run_peer
from bench.report import FovealError, Report, speedup
from bench.table import ABSENT, align, error_cell, notes, number, title
from bench.workload import LocalStrided, Workload

TOLERANCE = 2e-3
PHI_3_SMALL = LocalStrided(block_size=64, local_blocks=16, stride=8, layouts=8)
WORKLOADS = [
    Workload("prefill-1k", 1, 24, 8, 1024, 1024, 128, True, 0, "float16"),
    Workload("decode-1k", 1, 32, 8, 1, 1024, 128, False, 0, "float16"),
    Workload("decode-32k", 1, 32, 8, 1, 32768, 128, False, 0, "float16"),
    Workload("sparse-4k", 1, 32, 8, 4096, 4096, 128, True, 0, "float16", PHI_3_SMALL),
]


def threads_of(device: dict[str, Any]) -> int:
    """Foveal's count, which heeds the affinity mask and a container's quota."""
    return int(re.findall(r"on (\d+) thread", device["driver"])[0])


def chosen_workloads(names: Sequence[str], is_small: bool) -> list[Workload]:
    known = {workload.name: workload for workload in WORKLOADS}
    if unknown := [name for name in names if name not in known]:
        raise FovealError(f"the CPU has no workload {unknown[0]!r}; it has {', '.join(known)}")
    divisor = 16 if is_small else 1
    return [
        replace(w, q_length=-(-w.q_length // divisor), kv_length=w.kv_length // divisor)
        for w in map(known.__getitem__, names or known)
    ]


@dataclass(frozen=True)
class CpuBenchmark:
    device: dict[str, Any]
    workloads: Sequence[Workload]
    threads: int
    is_small: bool
    time_limit_seconds: float

    def reports(self, peers: Sequence[str]) -> Iterator[Report]:
        """The same report after each step, with more in it."""
        own = self._run("foveal", self.threads)
        rows = [self._row(*pair) for pair in zip(self.workloads, own.results, strict=True)]
        device = {**self.device, "driver": own.description}
        report: Report = {"device": device, "small": self.is_small, "workloads": rows, "peers": {}}
        yield report
        for peer in peers:
            run = self._run(peer, self.threads)
            report["peers"][peer] = run.description
            for row, result in zip(rows, run.results, strict=True):
                row["peers"][peer] = result
                row["speedup"] = speedup(row, CPU_PEERS)
            yield report
        for threads in reversed([1 << bit for bit in range((self.threads - 1).bit_length())]):
            for row, result in zip(rows, self._run("foveal", threads).results, strict=True):
                row["scaling"][threads] = result.get("microseconds")
            yield report

    def _run(self, peer: str, threads: int) -> PeerRun:
        print(f"bench: {peer} on {threads} of the CPU's threads", file=sys.stderr)
        job = {"peer": peer, "device": self.device, "small": self.is_small, "threads": threads}
        command = (sys.executable, "-m", "bench.worker")
        return run_peer(job, self.workloads, self.time_limit_seconds, command)

    def _row(self, workload: Workload, result: dict[str, Any]) -> dict[str, Any]:
        if "skipped" in result:
            raise FovealError(f"Foveal has no time for {workload.name}: {result['skipped']}")
        return {
            **asdict(workload),
            **result,
            "passed": result["error"] <= TOLERANCE,
            "peers": {},
            "speedup": None,
            "scaling": {self.threads: result["microseconds"]},
        }


def format_cpu_report(report: Report, peers: Sequence[str]) -> str:
    def milliseconds(microseconds: float | None) -> str:
        return number(microseconds and microseconds / 1e3, ",.2f")

    def scaled(row: dict[str, Any], threads: int) -> str:
        time, alone = row["scaling"][threads], row["scaling"][1]
        return f"{milliseconds(time)} ({alone / time:.1f}x)" if time and alone else ABSENT

    rows = report["workloads"]
    beside_peers = [
        [
            row["name"],
            milliseconds(row["microseconds"]),
            error_cell(row),
            *(milliseconds(row["peers"][peer].get("microseconds")) for peer in peers),
            number(row["speedup"], ".2f", "x"),
        ]
        for row in rows
    ]
    counts = sorted(rows[0]["scaling"])
    by_threads = [[row["name"], *(scaled(row, count) for count in counts)] for row in rows]
    return "\n".join(
        [
            title(report["device"]),
            "Times are in milliseconds. The speed-up is over the fastest peer, at equal threads.",
            "",
            *align([["workload", "foveal", "error", *peers, "speed-up"], *beside_peers]),
            "",
            *align([["threads", *map(str, counts)], *by_threads]),
            "",
            *notes(report, peers),
        ]
    )
