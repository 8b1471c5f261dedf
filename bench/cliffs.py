"""Times shapes near the standard workloads, to find any that cost far more for their work."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.report import FovealError, run_foveal, write_atomically
from bench.table import align, error_cell, title

Row = dict[str, Any]

MOST_RATIO = 1.5
# Prefill waits for arithmetic and decode for memory, so each is judged by its own rate.
RATES = {
    "prefill-1k": "tflops",
    "prefill-8k": "tflops",
    "prefill-d64": "tflops",
    "prefill-d256": "tflops",
    "decode-1k": "gigabytes_per_second",
    "decode-32k": "gigabytes_per_second",
}
SIZES = ("q_heads", "kv_heads", "q_length", "kv_length", "head_dim")


@dataclass(frozen=True)
class Shape:
    """A standard workload with some sizes changed."""

    base: str
    changes: dict[str, int | str]
    also_like: tuple[str, ...] = ()  # Workloads whose rates bound it too.

    @property
    def name(self) -> str:
        return " ".join([self.base, *(f"{size}={value}" for size, value in self.changes.items())])


def shapes() -> Iterator[Shape]:
    for length in (1023, 1025):
        yield Shape("prefill-1k", {"q_length": length, "kv_length": length})
        yield Shape("decode-1k", {"kv_length": length})
    yield Shape("decode-32k", {"kv_length": 32769})
    for queries in (2, 4, 8, 9, 16, 32, 64):
        yield Shape("decode-32k", {"q_length": queries}, also_like=("prefill-8k",))
    for head_dim, base in ((80, "prefill-d64"), (96, "prefill-1k"), (192, "prefill-d256")):
        yield Shape(base, {"head_dim": head_dim})
        yield Shape("decode-32k", {"head_dim": head_dim})
    for group, kv_heads in ((1, 24), (7, 4), (16, 2)):
        yield Shape("prefill-1k", {"q_heads": group * kv_heads, "kv_heads": kv_heads})
        yield Shape("decode-32k", {"q_heads": group * 8})
    for base in ("prefill-1k", "decode-32k"):
        yield Shape(base, {"dtype": "bf16"})


def flags_of(shape: Shape, base: Row) -> list[str]:
    settings = {**{size: base[size] for size in SIZES}, **shape.changes}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    return [*flags, "--causal"] if base["causal"] else flags


def cost_ratio(row: Row, neighbours: Sequence[Row]) -> float:
    """Its time, over the time that the slowest of the neighbours' rates would give it."""
    return float(min(near[RATES[near["name"]]] / row[RATES[near["name"]]] for near in neighbours))


def measure(program: Sequence[str], arguments: Sequence[str]) -> dict[str, Any]:
    report = run_foveal(program, [*arguments, *(f"--workload={name}" for name in RATES)])
    bases = {row["name"]: row for row in report["workloads"]}
    rows = []
    for shape in shapes():
        (row,) = run_foveal(program, [*arguments, *flags_of(shape, bases[shape.base])])["workloads"]
        neighbours = [bases[name] for name in (shape.base, *shape.also_like)]
        rows.append({**row, "name": shape.name, "ratio": cost_ratio(row, neighbours)})
    for name, base in bases.items():
        if wide := base.get("wide_scores_microseconds"):
            figures = {"microseconds": wide, "ratio": wide / base["microseconds"]}
            rows.append({**base, "name": f"{name} with wide scores", **figures})
    return {"device": report["device"], "shapes": rows}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m bench.cliffs", description=__doc__)
    parser.add_argument("--foveal", default="build/foveal", help="the program (%(default)s)")
    parser.add_argument("--output", type=Path, help="write a JSON report there too")
    parser.epilog = "Other flags, such as --device, go to `foveal bench`."
    options, passed_on = parser.parse_known_args(arguments)
    try:
        report = measure([options.foveal], passed_on)
        if options.output:
            write_atomically(report, options.output)
    except (FovealError, OSError) as error:
        print(f"cliffs: {error}", file=sys.stderr)
        return 2

    table = [["shape", "time (us)", "error", "cost for its work", ""]]
    for row in report["shapes"]:
        figures = [f"{row['microseconds']:,.1f}", error_cell(row), f"{row['ratio']:.2f}x"]
        table.append([row["name"], *figures, "cliff" if row["ratio"] > MOST_RATIO else ""])
    print("\n".join([title(report["device"]), "", *align(table)]))
    return 0 if all(row["passed"] for row in report["shapes"]) else 1


if __name__ == "__main__":
    sys.exit(main())
