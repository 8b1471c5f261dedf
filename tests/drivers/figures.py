"""Prints the registers and spills of Foveal's default kernels on other GPUs' compilers."""

import argparse
import itertools
import json
import os
import re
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


# WebGPU gives no figures, so for WGSL they come from the log of these drivers.
WGSL_LOGS = {profile: {"INTEL_DEBUG": "cs"} for profile in GPUS if profile.startswith("intel")}
WGSL_LOGS["apple"] = {"AGX_MESA_DEBUG": "shaderdb"}


def attention_step(profile, call, head_dim, flags, variables=None):
    shape = [*CALLS[call].split(), "--head-dim", str(head_dim)]
    result = run_on(
        GPUS[profile], FOVEAL, "plan", "--compile", "--json", *shape, *flags, variables=variables
    )
    assert result.returncode == 0, result.stderr
    steps = json.loads(result.stdout)["steps"]
    return next(s for s in steps if s["kernel"].startswith(("prefill", "decode"))), result.stderr


def figures_of(profile, call, head_dim, *flags):
    """The attention kernel's name, its registers or None, and its spills."""
    step, _ = attention_step(
        profile, call, head_dim, ["--device", "vulkan", "--profile", profile, *flags]
    )
    registers = next((step[name] for name in REGISTERS if name in step), None)
    (spills,) = (step[name] for name in SPILLS if name in step)
    return step["kernel"], registers, spills


def wgsl_figures_of(profile, call, head_dim, *flags):
    """The same through wgpu-native. The spills are the most of any kernel of the call."""
    # Slices would have the device timed, and these drivers cannot run a shader.
    on_webgpu = ["--device", "webgpu", "--no-slices", *flags]
    step, log = attention_step(profile, call, head_dim, on_webgpu, WGSL_LOGS[profile])
    return step["kernel"], None, max(map(int, re.findall(r"(\d+):\d+ spills:fills", log)))


def main():
    parser = argparse.ArgumentParser("./dev drivers", description=__doc__)
    parser.add_argument("--profile", action="append", choices=GPUS)
    parser.add_argument("--call", action="append", choices=CALLS)
    parser.add_argument("--head-dim", action="append", type=int)
    parser.add_argument("--wgsl", action="store_true", help="WebGPU's kernels, on Intel and Apple")
    options, flags = parser.parse_known_args()
    profiles = options.profile or (WGSL_LOGS if options.wgsl else GPUS)
    if options.wgsl and not set(profiles) <= set(WGSL_LOGS):
        parser.error(f"--wgsl takes only these profiles: {', '.join(WGSL_LOGS)}")
    measure = wgsl_figures_of if options.wgsl else figures_of
    for profile in profiles:
        shim_of(GPUS[profile])
    rows = list(itertools.product(profiles, options.call or CALLS, options.head_dim or HEAD_DIMS))
    layout = "{:<18}{:<16}{:>5}  {:<16}{:>10}{:>8}"
    print(layout.format("profile", "call", "head", "kernel", "registers", "spills"))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = pool.map(lambda row: measure(*row, *flags), rows)
        for row, (kernel, registers, spills) in zip(rows, found, strict=True):
            print(layout.format(*row, kernel, registers or "", spills), flush=True)


if __name__ == "__main__":
    main()
