"""Which peers there are, and which workloads each is asked to run."""

from collections.abc import Mapping
from typing import Any

from bench.workload import Workload

LLAMA_PEERS = ("llama", "llama-no-coopmat2")
# In running order: "efficient" fills the gaps that the two before it leave.
TORCH_PEERS = ("flash", "cudnn", "efficient", "flex")
PEERS = LLAMA_PEERS + TORCH_PEERS
# On a CPU either library may be faster in f32 than in f16, so both are timed.
CPU_PEERS = ("torch", "torch-f32", "onnxruntime", "onnxruntime-f32")
WEBGPU_PEERS = ("onnxruntime-webgpu",)

# {"microseconds": ..., "error": ...} or {"skipped": reason}; a peer may add details to either
PeerResult = dict[str, Any]


def times_of(peers: tuple[str, ...], results: Mapping[str, PeerResult]) -> list[float]:
    """The microseconds of those of `peers` that ran."""
    return [
        results[peer]["microseconds"] for peer in peers if "microseconds" in results.get(peer, {})
    ]


def reason_to_skip(peer: str, workload: Workload, earlier: Mapping[str, PeerResult]) -> str | None:
    """`earlier` holds this workload's results from the peers that have already had their turn."""
    if workload.dtype != "float16" and not (peer in LLAMA_PEERS and workload.dtype == "int8"):
        return f"not run on {workload.dtype} caches"
    if peer in LLAMA_PEERS:
        return None
    if workload.picked_blocks:
        return "takes no index lists"
    if peer in WEBGPU_PEERS and workload.value_channels != workload.head_dim:
        return "takes only equal head sizes"
    if workload.scattered_run:
        return "run only without a mask"
    is_sparse = bool(workload.window or workload.blocks)
    if peer == "flex":
        is_wanted = is_sparse and not workload.is_decode
        return None if is_wanted else "run only on sparse prefill, since it compiles slowly"
    if is_sparse:
        return "takes no window or block layout"
    if peer in ("cudnn", *WEBGPU_PEERS) and workload.causal and workload.query_offset:
        return "its causal mask takes no query offset"
    if peer == "efficient" and workload.values_in_keys:
        return "would need a copy of the cache for each query head"
    if peer == "efficient" and times_of(("flash", "cudnn"), earlier):
        return "run only where neither flash nor cudnn runs"
    return None
