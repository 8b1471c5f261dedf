"""The WebGPU back end, without and with its optional features, beside ONNX Runtime."""

from collections.abc import Sequence
from typing import Any

from bench.catalog import WEBGPU_PEERS
from bench.report import FovealError, Report, own_figures, run_foveal, speedup
from bench.table import ABSENT, align, error_cell, notes, number, skip_notes, title

DEFAULT_WORKLOADS = (
    *("prefill-1k", "prefill-8k", "prefill-d64", "prefill-d256", "prefill-d512"),
    *("decode-1k", "decode-32k"),
    *("block-prefill", "topk-prefill", "topk-decode"),  # These have no peer.
)


def uses_features(row: dict[str, Any]) -> bool:
    return "matrix" in row["kernels"] or "subgroup" in row["kernels"]


def run_portable(program: Sequence[str], arguments: Sequence[str]) -> Report:
    report = run_foveal(program, [*arguments, "--without", "subgroups"])
    if row := next(filter(uses_features, report["workloads"]), None):
        raise FovealError(f"{row['name']} ran {row['kernels']} despite --without subgroups")
    return report


def add_featured(report: Report, program: Sequence[str], arguments: Sequence[str]) -> None:
    """A row's own figures are the portable ones. Its "featured" gets those of an unlimited run."""
    rows = report["workloads"]
    try:
        unlimited = run_foveal(program, arguments)["workloads"]
    except FovealError as error:
        # It counts as a failure, but the portable figures are still worth comparing.
        for row in rows:
            row["featured"] = {"skipped": str(error), "passed": False}
        return
    for row, other in zip(rows, unlimited, strict=True):
        if uses_features(other):
            row["featured"] = own_figures(other)
        else:
            row["featured"] = {
                "skipped": "its kernels use no optional feature",
                "passed": other["passed"],
            }


def add_speedups(report: Report) -> None:
    for row in report["workloads"]:
        for figures in (row, row["featured"]):
            if "skipped" not in figures:
                figures["speedup"] = speedup({**figures, "peers": row["peers"]}, WEBGPU_PEERS)


def format_webgpu_report(report: Report, peers: Sequence[str]) -> str:
    def cells(figures: dict[str, Any]) -> list[str]:
        if "skipped" in figures:
            return [ABSENT, ABSENT if figures["passed"] else "FAILED", ABSENT]
        return [
            number(figures["microseconds"], ",.1f"),
            error_cell(figures),
            number(figures["speedup"], ".2f", "x"),
        ]

    judged = ["error", "speed-up"]
    header = ["workload", *peers, "portable", *judged, "featured", *judged]
    lines = [
        [
            row["name"],
            *(number(row["peers"][peer].get("microseconds"), ",.1f") for peer in peers),
            *cells(row),
            *cells(row["featured"]),
        ]
        for row in report["workloads"]
    ]
    legend = "Times are in microseconds. Speed-ups are over ONNX Runtime."
    table = align([header, *lines])
    remarks = skip_notes(
        "featured", [(row["name"], row["featured"]) for row in report["workloads"]]
    )
    remarks += notes(report, peers) + _kernel_notes(report, peers)
    return "\n".join([title(report["device"]), legend, "", *table, "", *remarks])


def _kernel_notes(report: Report, peers: Sequence[str]) -> list[str]:
    def listed(times: dict[str, float]) -> str:
        return ", ".join(f"{name} {time:,.1f}" for name, time in times.items()) or "nothing"

    return [
        f"{peer} on {row['name']}: summed {listed(result['summed'])}; "
        f"left out {listed(result['left_out'])}"
        for peer in peers
        for row in report["workloads"]
        if "summed" in (result := row["peers"][peer])
    ]
