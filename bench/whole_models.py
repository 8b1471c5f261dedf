"""What the benchmarks of whole decoders share."""

import argparse
from collections.abc import Sequence

import numpy as np

from bench.peers.host import Array


def parse_with_sizes(
    parser: argparse.ArgumentParser, arguments: Sequence[str] | None
) -> argparse.Namespace:
    parser.add_argument("--device", help="such as vulkan; by default a GPU, or else the CPU")
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--prompt", type=int, default=2048, help="tokens of the prefill")
    parser.add_argument("--steps", type=int, default=16, help="tokens to decode after it")
    options = parser.parse_args(arguments)
    if min(options.layers, options.prompt, options.steps) < 1:
        parser.error("--layers, --prompt and --steps must be positive")
    return options


def worst_error(found: list[Array], expected: list[Array]) -> float:
    """The largest error of a token's hidden state, relative to its norm. NaN stays NaN."""
    ours, theirs = (np.concatenate(steps, axis=1) for steps in (found, expected))
    return float(np.max(np.linalg.norm(ours - theirs, axis=2) / np.linalg.norm(theirs, axis=2)))
