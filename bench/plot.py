"""Draws docs/images/speed.svg from the first table of docs/reference/benchmarks.md."""

from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def read_speedups() -> dict[str, float]:
    page = (DOCS / "reference" / "benchmarks.md").read_text()
    table = page[page.index("| workload |") :].split("\n\n")[0]
    rows = (line.strip("| ").split(" | ") for line in table.splitlines()[2:])
    return {cells[0]: float(cells[-1]) for cells in rows}


def label(speedup: float) -> str:
    return f"{speedup:.1f}x"


def draw() -> None:
    from matplotlib import pyplot

    speedups = read_speedups()
    # Text stays text, and the same figures give the same file.
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "foveal", "font.size": 9})
    figure, axes = pyplot.subplots(figsize=(7.5, 5.5), layout="constrained")
    bars = axes.barh(list(speedups), list(speedups.values()), 0.7, color="#0b6bcb")
    axes.bar_label(bars, fmt=label, padding=2, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8, linestyle=":")
    axes.set_ylim(len(speedups) - 0.4, -0.6)
    axes.set_xlabel("Speed-up over llama.cpp's Vulkan back end, for the same inputs, on an H100")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "images" / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    draw()
