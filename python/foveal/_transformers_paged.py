"""The attention function of `generate_batch`, whose sequences are packed and share a cache."""

from typing import Any

import torch

from . import _device
from ._operations import attention
from ._transformers_attention import check_arguments

# Those that describe the batch, and that Foveal has no use for.
_UNUSED = {"max_seqlen_q", "max_seqlen_k", "logits_indices", "logits_processor_args"}


def paged_attention_forward(
    device: _device.Device | str | None,
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    *,
    cache: Any = None,
    cu_seq_lens_q: Any = None,
    cu_seq_lens_k: Any = None,
    read_index: Any = None,
    write_index: Any = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    s_aux: torch.Tensor | None = None,
    **others: Any,
) -> tuple[torch.Tensor, None]:
    """Takes [1, heads, tokens, D], and returns [1, tokens, H, Dv] and no weights."""
    name = type(module).__name__
    if cache is None:
        raise ValueError(f'{name} got no paged cache; outside generate_batch, use "foveal"')
    extras = ("position_bias", "indices", "block_indices", "block_table")
    if attention_mask is not None or any(others.get(extra) is not None for extra in extras):
        raise ValueError(f"{name} has a mask, a bias or indices, which generate_batch cannot pack")
    check_arguments(module, dropout, {k: v for k, v in others.items() if k not in _UNUSED})

    window = cache.sliding_windows[module.layer_idx]  # 1 stands for none.
    if isinstance(cu_seq_lens_k, dict):
        cu_seq_lens_k = cu_seq_lens_k["full_attention" if window == 1 else "sliding_attention"]
    keys, values = cache.update(key, value, module.layer_idx, read_index, write_index)
    out = attention(
        query[0].transpose(0, 1),
        keys,
        values,
        q_starts=cu_seq_lens_q,
        kv_starts=cu_seq_lens_k,
        causal=True,
        window=sliding_window if window == 1 else window,
        scale=scaling,
        softcap=softcap,
        sinks=s_aux,
        device=device,
    )
    return out[None], None
