"""ONNX Runtime's GroupQueryAttention and SparseAttention on the CPU, with the cache in place."""

import numpy as np
import onnxruntime
from onnxruntime import InferenceSession, OrtValue

from bench.peers.host import Array, HostPeer, Kernel, onnx_node
from bench.peers.onnx_model import attention_model
from bench.workload import Workload


def open_peer(dtype: str, threads: int) -> HostPeer:
    # The copies of a cache share a session, and with it one pool of threads.
    sessions: dict[Workload, InferenceSession] = {}

    def make_kernel(workload: Workload, q: Array, k: Array, v: Array) -> Kernel:
        inputs, attributes = onnx_node(workload, q, k, v)
        output = np.empty_like(inputs["query"])
        outputs = {"output": output, "present_key": k, "present_value": v}
        if workload not in sessions:
            sessions.clear()
            sessions[workload] = _session(attention_model(inputs, attributes), threads)
        session = sessions[workload]
        binding = session.io_binding()
        for name, array in inputs.items():
            binding.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(array))
        for name, array in outputs.items():
            binding.bind_ortvalue_output(name, OrtValue.ortvalue_from_numpy(array))

        # The binding has only addresses, so this keeps the arrays alive.
        def run(arrays: dict[str, Array] = inputs | outputs) -> Array:
            session.run_with_iobinding(binding)
            return arrays["output"]

        return run

    return HostPeer(f"ONNX Runtime {onnxruntime.__version__} in {dtype}", make_kernel, dtype)


def _session(model: bytes, threads: int) -> InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return InferenceSession(model, options, ["CPUExecutionProvider"])
