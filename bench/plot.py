"""Draws docs/speed.svg from the first table of docs/benchmarks.md, where the figures stand."""

import re
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
BASELINE = "llama.cpp"
COLOURS = {"Foveal": "#0b6bcb", "FlashAttention-2": "#b9c0c8", "cuDNN": "#6f7a86"}


def read_speedups() -> dict[str, dict[str, float]]:
    """By workload and library. A cell that is empty, or has a remark, is left out."""
    page = (DOCS / "benchmarks.md").read_text()
    table = page[page.index("| workload |") :].split("\n\n")[0]
    header, _, *rows = (
        [cell.strip(" *").replace(",", "") for cell in line.split("|")[1:-1]]
        for line in table.splitlines()
    )
    times = {row[0]: dict(zip(header, row, strict=True)) for row in rows}
    return {
        workload: {
            library: float(cells[BASELINE]) / float(cells[library])
            for library in COLOURS
            if re.fullmatch(r"[\d.]+", cells[library])
        }
        for workload, cells in times.items()
    }


def label(speedup: float) -> str:
    return f"{speedup:.1f}x"


def draw() -> None:
    from matplotlib import pyplot

    speedups = read_speedups()
    # Text stays text, and the same figures give the same file.
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "foveal", "font.size": 9})
    figure, axes = pyplot.subplots(figsize=(7.5, 6.5), layout="constrained")
    for place, (library, colour) in enumerate(COLOURS.items()):
        found = {row: of[library] for row, of in enumerate(speedups.values()) if library in of}
        heights = [row + 0.27 * (place - 1) for row in found]
        bars = axes.barh(heights, list(found.values()), 0.27, color=colour, label=library)
        axes.bar_label(bars, fmt=label, padding=2, fontsize=7)
    axes.axvline(1, color="black", linewidth=0.8, linestyle=":")
    axes.set_yticks(range(len(speedups)), list(speedups))
    axes.set_ylim(len(speedups) - 0.4, -0.6)
    axes.set_xlabel("Speed-up over llama.cpp's Vulkan back end, on an H100")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(title="The grey ones need CUDA", frameon=False)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    draw()
