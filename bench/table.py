"""A report as text."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from bench.bars import BARS
from bench.report import Report
from bench.workload import Workload

ABSENT = "-"


def format_report(report: Report, peers: Sequence[str], show_bars: bool) -> str:
    header = ["workload", "foveal", "error", "rate", *peers, "speed-up"]
    legend = "Times are in microseconds. The speed-up is over llama.cpp's faster mode."
    if show_bars:
        header += ["first bar", "tuned bar"]
        legend += " The bars are set for an H100."
    cells = [_cells(row, peers, show_bars) for row in report["workloads"]]

    table = align([header, *cells])
    return "\n".join([title(report["device"]), legend, "", *table, "", *notes(report, peers)])


def title(device: dict[str, Any]) -> str:
    return f"{device['name']}: {device['description']} ({device['driver']})"


def error_cell(row: dict[str, Any]) -> str:
    return number(row["error"], ".1e") + ("" if row["passed"] else " FAILED")


def _cells(row: dict[str, Any], peers: Sequence[str], show_bars: bool) -> list[str]:
    if Workload.from_row(row).is_decode:
        rate = number(row["gigabytes_per_second"], ",.1f", " GB/s")
    else:
        rate = number(row["tflops"], ",.1f", " TFLOP/s")
    cells = [
        row["name"],
        number(row["microseconds"], ",.1f"),
        error_cell(row),
        rate,
        *(number(row["peers"][peer].get("microseconds"), ",.1f") for peer in peers),
        number(row["speedup"], ".2f", "x"),
    ]
    if show_bars:
        bars = BARS.get(row["name"])
        cells += [verdict(row, bar) for bar in bars] if bars else [ABSENT, ABSENT]
    return cells


def number(value: float | None, style: str, unit: str = "") -> str:
    return ABSENT if value is None else f"{value:{style}}{unit}"


def verdict(row: dict[str, Any], bar: float) -> str:
    if row["speedup"] is None:
        return f"{bar:g}"
    return f"{bar:g} {'met' if row['passed'] and row['speedup'] >= bar else 'missed'}"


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
