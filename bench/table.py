"""A report as text."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from bench.catalog import LLAMA_PEERS
from bench.report import Report
from bench.workload import Workload

ABSENT = "-"


def format_report(report: Report, peers: Sequence[str]) -> str:
    rows = report["workloads"]
    llama = [peer for peer in peers if peer in LLAMA_PEERS]
    others = [peer for peer in peers if peer not in LLAMA_PEERS]
    second_run = ["foveal-ggml", "error"] if any("ggml" in row for row in rows) else []
    header = ["workload", "foveal", "error", "rate", *others, *second_run, *llama, "speed-up"]
    legend = (
        "Times are in microseconds. The speed-up is over llama.cpp's faster mode, "
        "with ggml's inputs on both sides."
    )
    cells = [_cells(row, others, llama) for row in rows]

    table = align([header, *cells])
    return "\n".join([title(report["device"]), legend, "", *table, "", *notes(report, peers)])


def title(device: dict[str, Any]) -> str:
    return f"{device['name']}: {device['description']} ({device['driver']})"


def error_cell(row: dict[str, Any]) -> str:
    return number(row["error"], ".1e") + ("" if row["passed"] else " FAILED")


def _cells(row: dict[str, Any], others: Sequence[str], llama: Sequence[str]) -> list[str]:
    def times(peers: Sequence[str]) -> list[str]:
        return [number(row["peers"][peer].get("microseconds"), ",.1f") for peer in peers]

    def own(figures: dict[str, Any]) -> list[str]:
        return [number(figures["microseconds"], ",.1f"), error_cell(figures)]

    if Workload.from_row(row).is_decode:
        rate = number(row["gigabytes_per_second"], ",.1f", " GB/s")
    else:
        rate = number(row["tflops"], ",.1f", " TFLOP/s")
    return [
        row["name"],
        *own(row),
        rate,
        *times(others),
        *(own(row["ggml"]) if "ggml" in row else []),
        *times(llama),
        number(row["speedup"], ".2f", "x"),
    ]


def number(value: float | None, style: str, unit: str = "") -> str:
    return ABSENT if value is None else f"{value:{style}}{unit}"


def align(rows: list[list[str]]) -> list[str]:
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        "  ".join([name.ljust(name_width), *map(str.rjust, cells, widths)]) for name, *cells in rows
    ]


def notes(report: Report, peers: Sequence[str]) -> list[str]:
    """What each peer ran on and how accurately, and the reason for each of its gaps."""
    notes = []
    for peer in peers:
        results = [(row["name"], row["peers"][peer]) for row in report["workloads"]]
        if errors := [result["error"] for _, result in results if "skipped" not in result]:
            notes.append(f"{peer}: {report['peers'][peer]}; worst error {max(errors):.1e}")
        notes += skip_notes(peer, results)
    return notes


def skip_notes(column: str, results: Sequence[tuple[str, dict[str, Any]]]) -> list[str]:
    """A line for each reason among the results, which are paired with their workloads' names."""
    skipped = defaultdict(list)
    for name, result in results:
        if "skipped" in result:
            skipped[result["skipped"]].append(name)
    notes = []
    for reason, names in skipped.items():
        which = ", ".join(names) if len(names) <= 3 else f"{len(names)} workloads"
        notes.append(f"{column} skipped {which}: {reason}")
    return notes
