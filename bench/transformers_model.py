"""Times a whole decoder in transformers, with PyTorch's attention and with Foveal's."""

import argparse
import statistics
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import foveal
import foveal.transformers
import torch
import transformers

from bench.peers.host import Array
from bench.table import align, error_cell, title
from bench.whole_models import parse_with_sizes, worst_error

TOLERANCE = 5e-3
# The attention, and the dtype of Foveal's cache if that is used.
WAYS = {
    "PyTorch": ("sdpa", None),
    "Foveal, transformers' cache": ("foveal", None),
    "Foveal, its own f32 cache": ("foveal", "float32"),
    "Foveal, its own f16 cache": ("foveal", "float16"),
}


def decoder_of(layers: int, positions: int) -> Any:
    """Random layers of Qwen3-0.6B's sizes, in f32."""
    torch.manual_seed(0)
    config = transformers.Qwen3Config(
        vocab_size=256,
        hidden_size=1024,
        intermediate_size=3072,
        num_hidden_layers=layers,
        num_attention_heads=16,
        num_key_value_heads=8,
        head_dim=128,
        max_position_embeddings=positions,
    )
    return transformers.Qwen3Model(config).eval()


def run(model: Any, cache_dtype: str | None, steps: list[Any]) -> tuple[list[float], list[Array]]:
    """The seconds of each step, and its last hidden state."""
    cache = (
        foveal.transformers.Cache(dtype=cache_dtype) if cache_dtype else transformers.DynamicCache()
    )
    seconds, results = [], []
    for tokens in steps:
        start = time.perf_counter()
        with torch.no_grad():
            hidden = model(tokens, past_key_values=cache).last_hidden_state
        seconds.append(time.perf_counter() - start)
        results.append(hidden[:, -1:].numpy())
    return seconds, results


def compare(model: Any, steps: list[Any]) -> list[dict[str, Any]]:
    """Errors are against the first row."""
    rows, expected = [], None
    for way, (attention, cache_dtype) in WAYS.items():
        model.set_attn_implementation(attention)
        run(model, cache_dtype, steps[:2])  # It compiles and allocates.
        seconds, results = run(model, cache_dtype, steps)
        expected = expected or results
        error = worst_error(results, expected)
        rates = {
            "prefill": steps[0].numel() / seconds[0],
            "decode": 1 / statistics.median(seconds[1:]),
        }
        rows.append({"way": way, **rates, "error": error, "passed": error <= TOLERANCE})
    return rows


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m bench.transformers_model", description=__doc__)
    options = parse_with_sizes(parser, arguments)
    device = foveal.Device(options.device)
    foveal.transformers.register(device)
    model = decoder_of(options.layers, options.prompt + options.steps)
    rows = compare(
        model, [torch.randint(256, (1, count)) for count in [options.prompt] + [1] * options.steps]
    )

    table = [["", "prefill", "decode", "error"]]
    table += [
        [row["way"], f"{row['prefill']:,.0f}", f"{row['decode']:,.1f}", error_cell(row)]
        for row in rows
    ]
    print(title(asdict(device.info)))
    print(
        f"Tokens a second in transformers {transformers.__version__}, for {options.layers} layers "
        f"and a prompt of {options.prompt:,} tokens.\n"
    )
    print("\n".join(align(table)))
    return 0 if all(row["passed"] for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
