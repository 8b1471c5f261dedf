"""Times a whole decoder in ONNX Runtime, alone and with Foveal's execution provider."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import foveal
import onnxruntime
from foveal.onnxruntime import register

from bench.decoder_model import OPERATORS, Decoder
from bench.generation import BoundRun, PlainRun, random_past, random_steps
from bench.peers.host import Array
from bench.report import write_atomically
from bench.table import align, error_cell, title
from bench.whole_models import parse_with_sizes, worst_error
from bench.workload import LocalStrided

TOLERANCES = {"float32": 1e-4, "float16": 5e-3}
MOST_ROUNDS = 5
SECONDS_PER_WAY = 4  # After this, no round beyond the second begins.


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench.onnxruntime_plugin", description=__doc__)
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the report there too")
    parser.add_argument("--operator", choices=OPERATORS, default=OPERATORS[0])
    parser.add_argument("--dtype", choices=TOLERANCES, default="float32", help="of the attention")
    parser.add_argument("--depth", type=int, default=0, help="random keys before the prompt")
    options = parse_with_sizes(parser, arguments)
    if options.depth < 0:
        parser.error("--depth must not be negative")
    return options


def decoder_for(options: argparse.Namespace) -> Decoder:
    """Layers of Qwen3-0.6B's sizes. SparseAttention has Phi-3-small's layout."""
    return Decoder(
        options.operator,
        options.dtype,
        options.layers,
        width=1024,
        mlp_width=3072,
        q_heads=16,
        kv_heads=8,
        head_dim=128,
        capacity=options.depth + options.prompt + options.steps,
        blocks=LocalStrided(block_size=64, local_blocks=16, stride=8, layouts=8),
    )


def measure(
    new_run: Callable[[], PlainRun | BoundRun], steps: list[Array]
) -> tuple[dict[str, Any], list[Array]]:
    """Medians over the rounds after the first, which compiles; and the last one's results."""
    deadline = time.monotonic() + SECONDS_PER_WAY
    rounds: list[list[float]] = []
    while len(rounds) < 2 or (len(rounds) < MOST_ROUNDS and time.monotonic() < deadline):
        run, results, milliseconds = new_run(), [], []
        for embeddings in steps:
            start = time.perf_counter()
            results.append(run.step(embeddings))
            milliseconds.append(1e3 * (time.perf_counter() - start))
        rounds.append(milliseconds)
    return {
        "first_prefill_ms": rounds[0][0],
        "prefill_ms": statistics.median(times[0] for times in rounds[1:]),
        "decode_ms": statistics.median(step for times in rounds[1:] for step in times[1:]),
    }, results


def compare(decoder: Decoder, device: str, past: Array, steps: list[Array]) -> list[dict[str, Any]]:
    """Errors are against the first row."""
    model = decoder.model()
    rows, expected = [], None
    for provider in ("ONNX Runtime", "Foveal"):
        options = register(device=device) if provider == "Foveal" else None
        session = onnxruntime.InferenceSession(model, options, enable_fallback=False)
        ways: dict[str, type[PlainRun | BoundRun]] = {"run": PlainRun, "IOBinding": BoundRun}
        if decoder.operator == "Attention":  # Its present is always a new tensor.
            del ways["IOBinding"]
        if decoder.operator == "SparseAttention" and options is None:  # It refuses to.
            del ways["run"]
        for way, kind in ways.items():
            times, results = measure(partial(kind, decoder, session, past), steps)
            expected = expected or results
            error = worst_error(results, expected)
            verdict = {"error": error, "passed": error <= TOLERANCES[decoder.dtype]}
            rows.append({"provider": provider, "way": way, **times, **verdict})
    return rows


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse(arguments)
    decoder, device = decoder_for(options), asdict(foveal.Device(options.device).info)
    steps = random_steps(decoder, 1, [options.prompt] + [1] * options.steps)
    rows = compare(decoder, device["name"], random_past(decoder, 1, options.depth), steps)

    times = ["first_prefill_ms", "prefill_ms", "decode_ms"]
    table = [["", "first prefill", "prefill", "decode, a token", "error"]]
    for row in rows:
        cells = [f"{row[key]:,.2f}" for key in times]
        table.append([f"{row['provider']}, {row['way']}", *cells, error_cell(row)])
    print(title(device))
    print(
        f"Milliseconds in ONNX Runtime {onnxruntime.__version__}, for {decoder.layers} layers with "
        f"{decoder.operator} in {decoder.dtype} and a prompt of {options.prompt:,} tokens, "
        f"at a depth of {options.depth:,}.\n"
    )
    print("\n".join(align(table)))
    if options.json:
        report = {"device": device, "onnxruntime": onnxruntime.__version__, "runs": rows}
        report |= {"decoder": asdict(decoder), "depth": options.depth, "prompt": options.prompt}
        write_atomically(report, options.json)
    return 0 if all(row["passed"] for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
