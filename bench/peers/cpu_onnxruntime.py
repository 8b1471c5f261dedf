"""ONNX Runtime's GroupQueryAttention and SparseAttention on the CPU, with the cache in place."""

import numpy as np
import onnxruntime
from onnx import ValueInfoProto, helper
from onnxruntime import InferenceSession, OrtValue

from bench.peers.host import Array, HostPeer, Kernel, onnx_node
from bench.workload import Workload

SHARED_INPUTS = ["query", "key", "value", "past_key", "past_value"]
GROUPED_INPUTS = [*SHARED_INPUTS, "seqlens_k", "total_sequence_length"]
SPARSE_INPUTS = [
    *SHARED_INPUTS,
    "block_row_indices",
    "block_col_indices",
    "total_sequence_length",
    "key_total_sequence_lengths",
]


def open_peer(dtype: str, threads: int) -> HostPeer:
    # The copies of a cache share a session, and with it one pool of threads.
    sessions: dict[Workload, InferenceSession] = {}

    def make_kernel(workload: Workload, q: Array, k: Array, v: Array) -> Kernel:
        inputs, attributes = onnx_node(workload, q, k, v)
        output = np.empty_like(inputs["query"])
        outputs = {"output": output, "present_key": k, "present_value": v}
        if workload not in sessions:
            sessions.clear()
            sessions[workload] = _session(inputs, attributes, outputs, threads)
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


def _session(
    inputs: dict[str, Array], attributes: dict[str, int], outputs: dict[str, Array], threads: int
) -> InferenceSession:
    def declared(arrays: dict[str, Array]) -> list[ValueInfoProto]:
        return [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), None)
            for name, array in arrays.items()
        ]

    is_sparse = "sparse_block_size" in attributes
    operator = "SparseAttention" if is_sparse else "GroupQueryAttention"
    names = SPARSE_INPUTS if is_sparse else GROUPED_INPUTS
    node = helper.make_node(operator, names, list(outputs), domain="com.microsoft")
    node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
    graph = helper.make_graph([node], operator, declared(inputs), declared(outputs))
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
