"""PyTorch's attention kernels, each as a function of q, k and v in [batch, heads, length, dim]."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention

from bench.peers.interface import UnavailableError
from bench.workload import Workload

Kernel = Callable[[Tensor, Tensor, Tensor], Tensor]

SDPA_BACKENDS = {
    "flash": SDPBackend.FLASH_ATTENTION,
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
}
# A refused shape is a plain RuntimeError, which only its words tell from a fault.
SDPA_REFUSALS = ("No available kernel", "No viable backend", "No execution plans")


def forced_sdpa(backend: SDPBackend, workload: Workload) -> Kernel:
    causality: dict[str, Any] = {"is_causal": workload.causal}
    if workload.causal and workload.query_offset:
        # It stands for the kernels' own causal flag, and is never written out.
        causality = {"attn_mask": causal_lower_right(workload.q_length, workload.kv_length)}

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        try:
            with sdpa_kernel(backend):
                return scaled_dot_product_attention(
                    q, k, v, **causality, enable_gqa=q.shape[1] != k.shape[1]
                )
        except RuntimeError as error:
            if any(refusal in str(error) for refusal in SDPA_REFUSALS):
                raise UnavailableError("PyTorch has no such kernel for this shape") from error
            raise

    return attend


def compiled_flex(workload: Workload, device: torch.device) -> Kernel:
    # Imported here because it loads the compiler, which costs the other kernels seconds.
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    def is_visible(batch: Tensor, head: Tensor, token: Tensor, key: Tensor) -> Any:
        return workload.sees(head, token, key)

    block_mask = create_block_mask(
        is_visible,
        None,
        workload.q_heads if workload.blocks else None,
        workload.q_length,
        workload.kv_length,
        device=str(device),
    )
    compiled = torch.compile(flex_attention, dynamic=False)

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        output = compiled(q, k, v, block_mask=block_mask, enable_gqa=True)
        assert isinstance(output, Tensor)
        return output

    return attend
