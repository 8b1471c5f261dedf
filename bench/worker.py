"""The process that runs one peer: `python -m bench.worker JOB RESULTS`.

JOB is a JSON file. RESULTS gets a line of JSON as soon as each thing is known, so a crash loses
nothing that was finished: first {"description"} or {"skipped"}, then one result per workload.
"""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

from bench import timing
from bench.catalog import LLAMA_PEERS, WEBGPU_PEERS, PeerResult
from bench.check import worst_row_error
from bench.inputs import random_inputs
from bench.peers.interface import Peer, SelfTimedPeer, UnavailableError
from bench.workload import Workload

# Far above any rounding: past this the peer computed something else, and its time means nothing.
WRONG_OUTPUT_ERROR = 0.1


def open_cpu_peer(job: dict[str, Any]) -> Peer:
    library, _, precision = job["peer"].partition("-")
    try:
        module = importlib.import_module(f"bench.peers.cpu_{library}")
    except ImportError as error:
        raise UnavailableError(f"cannot import {library}: {error}") from error
    dtype = "float32" if precision else "float16"
    peer: Peer = module.open_peer(
        job["device"]["name"] if library == "foveal" else dtype, job["threads"]
    )
    return peer


def open_peer(job: dict[str, Any]) -> Peer | SelfTimedPeer:
    if "threads" in job:
        return open_cpu_peer(job)
    if job["peer"] in WEBGPU_PEERS:
        if job["node_modules"] is None:
            raise UnavailableError("neither --node-modules nor FOVEAL_NODE_MODULES is set")
        from bench.peers.webgpu_onnxruntime import OrtWebGpuPeer

        return OrtWebGpuPeer(job["node"], Path(job["node_modules"]), job["time_limit"])
    if job["peer"] in LLAMA_PEERS:
        if job["llama_dir"] is None:
            raise UnavailableError("neither --llama-dir nor FOVEAL_LLAMA_DIR is set")
        from bench.peers.llama import LlamaPeer

        return LlamaPeer(Path(job["llama_dir"]), job["device"], job["peer"] == "llama")
    try:
        from bench.peers.pytorch import TorchPeer
    except ImportError as error:
        raise UnavailableError(f"cannot import PyTorch: {error}") from error
    return TorchPeer(job["peer"], job["device"])


def measure(peer: Peer | SelfTimedPeer, workload: Workload, method: timing.Method) -> PeerResult:
    inputs = random_inputs(workload)
    details: dict[str, Any] = {}
    try:
        if isinstance(peer, SelfTimedPeer):
            time, read_row, details = peer.measure(workload, inputs, method)
            error = worst_row_error(workload, inputs, read_row)
        else:
            with peer.load(workload, inputs, method) as attention:
                time = timing.microseconds_per_call(attention.record, attention.cache_count, method)
                error = worst_row_error(workload, attention.inputs, attention.read_row)
    except UnavailableError as reason:
        return reason.result
    if error <= WRONG_OUTPUT_ERROR:
        return {"microseconds": time, "error": error, **details}
    return {"skipped": f"wrong output: error {error:.2g}, in {time:.1f} us", **details}


def main(job_path: Path, results_path: Path) -> None:
    job = json.loads(job_path.read_text())
    method = timing.SMALL if job["small"] else timing.CPU if "threads" in job else timing.FULL
    with results_path.open("w") as results:

        def report(line: dict[str, Any]) -> None:
            print(json.dumps(line), file=results, flush=True)

        # Any other failure ends the process, since it may have left the device unusable.
        try:
            peer = open_peer(job)
        except UnavailableError as reason:
            report(reason.result)
            return
        report({"description": peer.description})
        for row in job["workloads"]:
            report(measure(peer, Workload.from_row(row), method))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
