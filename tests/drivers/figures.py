"""Prints the registers and spills of Foveal's default kernels on other GPUs' compilers."""

import argparse
import itertools
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mesa import GPUS, run_on, shim_of

FOVEAL = Path(__file__).resolve().parents[2] / "build" / "foveal"
PREFILL = "--q-heads 32 --kv-heads 8 --q-length 4096 --kv-length 4096 --causal"
DECODE = "--q-heads 32 --kv-heads 8 --q-length 1 --kv-length 32768"
CALLS = {
    "prefill": PREFILL,
    "prefill-mask": f"{PREFILL} --ggml",
    "prefill-q8_0": f"{PREFILL} --dtype q8_0",
    "decode": DECODE,
    "decode-q8_0": f"{DECODE} --dtype q8_0 --ggml",
    "decode-group-8": "--q-heads 64 --kv-heads 8 --q-length 1 --kv-length 32768",
    "top-k": "--q-heads 24 --kv-heads 2 --q-length 1 --kv-length 32768 --picked-blocks 512",
}
HEAD_DIMS = [64, 128, 256]
# Each driver has its own words. Intel's registers are fixed, and it estimates cycles instead.
REGISTERS = ["VGPRs", "GPRs", "Number of GPRs", "Registers used"]
SPILLS = ["Spilled VGPRs", "Spills", "Spills to memory", "STP Count"]


def figures_of(profile, call, head_dim, *flags):
    """The attention kernel's name, its registers or None, and its spills."""
    shape = [*CALLS[call].split(), "--head-dim", str(head_dim), *flags]
    words = ["plan", "--device", "vulkan", "--profile", profile, "--compile", "--json", *shape]
    result = run_on(GPUS[profile], FOVEAL, *words)
    assert result.returncode == 0, result.stderr
    steps = json.loads(result.stdout)["steps"]
    step = next(step for step in steps if step["kernel"].startswith(("prefill", "decode")))
    registers = next((step[name] for name in REGISTERS if name in step), None)
    (spills,) = (step[name] for name in SPILLS if name in step)
    return step["kernel"], registers, spills


def main():
    parser = argparse.ArgumentParser("./dev drivers", description=__doc__)
    parser.add_argument("--profile", action="append", choices=GPUS)
    parser.add_argument("--call", action="append", choices=CALLS)
    parser.add_argument("--head-dim", action="append", type=int)
    options, flags = parser.parse_known_args()
    profiles = options.profile or GPUS
    for profile in profiles:
        shim_of(GPUS[profile])
    rows = list(itertools.product(profiles, options.call or CALLS, options.head_dim or HEAD_DIMS))
    layout = "{:<18}{:<16}{:>5}  {:<16}{:>10}{:>8}"
    print(layout.format("profile", "call", "head", "kernel", "registers", "spills"))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = pool.map(lambda row: figures_of(*row, *flags), rows)
        for row, (kernel, registers, spills) in zip(rows, found, strict=True):
            print(layout.format(*row, kernel, registers or "", spills), flush=True)


if __name__ == "__main__":
    main()
