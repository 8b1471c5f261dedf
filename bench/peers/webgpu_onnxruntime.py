"""ONNX Runtime's GroupQueryAttention on WebGPU, run by a Node script and timed by its profile."""

import json
import subprocess
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np

from bench.inputs import Inputs
from bench.isolation import describe_ending
from bench.peers.host import expanded, onnx_node
from bench.peers.interface import Measurement, UnavailableError
from bench.peers.onnx_model import attention_model, one_node_model
from bench.peers.ort_profile import kernel_times
from bench.timing import Method
from bench.workload import Workload

SCRIPT = Path(__file__).with_suffix(".mjs")


class OrtWebGpuPeer:
    def __init__(self, node: str, modules: Path, time_limit_seconds: float) -> None:
        if not (modules / "onnxruntime-node").is_dir():
            raise UnavailableError(f"there is no onnxruntime-node in {modules}")
        self._command = [node, str(SCRIPT), str(modules)]
        # Before the worker's own limit, since Node would outlive a worker that is killed.
        self._deadline = time.monotonic() + 0.9 * time_limit_seconds
        self.description = f"ONNX Runtime {self._run_script().strip()}"

    def measure(self, workload: Workload, inputs: Inputs, method: Method) -> Measurement:
        with tempfile.TemporaryDirectory(prefix="foveal-bench-") as name:
            folder = Path(name)
            cache_count = _write_job(folder, workload, inputs, method)
            log = self._run_script(name)
            calls = json.loads((folder / "calls.json").read_text())
            events = json.loads(next(folder.glob("profile*.json")).read_text())
            output = np.fromfile(folder / "output", np.float16).reshape(*inputs.q.rows.shape, -1)
        try:
            times = kernel_times(
                events, calls["warm_up_calls"], calls["sample_calls"], method.sample_count
            )
        except UnavailableError as reason:
            raise UnavailableError(str(reason), log) from reason
        details = {**asdict(times), **calls, "cache_count": cache_count, "log": log}
        return Measurement(times.median, output.__getitem__, details)

    def _run_script(self, *arguments: str) -> str:
        """What it printed."""
        try:
            process = subprocess.run(
                [*self._command, *arguments],
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=max(0.0, self._deadline - time.monotonic()),
            )
            status: int | None = process.returncode
            printed = process.stdout
        except subprocess.TimeoutExpired as expired:
            status, printed = None, expired.stdout or b""
        except OSError as error:
            raise UnavailableError(f"cannot run {self._command[0]}: {error.strerror}") from error
        log = printed.decode(errors="replace")
        # A crash in a driver's teardown does not spoil what was measured before it.
        if status != 0 and " s: finished\n" not in log:
            raise UnavailableError(describe_ending(status, log), log)
        return log


def _write_job(folder: Path, workload: Workload, inputs: Inputs, method: Method) -> int:
    """Returns how many copies of the cache the script is to take turns on."""
    q, k, v = (expanded(tensor, "float16") for tensor in (inputs.q, inputs.k, inputs.v))
    feeds, attributes = onnx_node(workload, q, k, v)
    (folder / "attention.onnx").write_bytes(attention_model(feeds, attributes))
    (folder / "identity.onnx").write_bytes(one_node_model("Identity", {"x": q}, {"y": q}, {}))
    for name, array in feeds.items():
        array.tofile(folder / name)
    cache_count = method.cache_count(workload, k.nbytes + v.nbytes)
    tensors = {name: {"type": a.dtype.name, "shape": a.shape} for name, a in feeds.items()}
    job = {**asdict(method), "cache_count": cache_count, "inputs": tensors}
    (folder / "job.json").write_text(json.dumps(job))
    return cache_count
