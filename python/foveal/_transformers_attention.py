"""The function that transformers calls for each attention layer."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch

from . import _device
from ._operations import attention
from ._transformers_cache import DeviceRows
from ._transformers_causal import CausalMask
from ._transformers_code import follows_only_the_mask, unknown_keywords
from ._transformers_masks import (
    can_share,
    fully_masked_rows,
    is_traced,
    shared_mask,
    visible_pairs,
)


def unmasked_options(
    is_causal: bool, q_length: int, kv_length: int, sliding_window: int | None
) -> dict[str, Any]:
    """Without a mask, a prompt is causal from the first key on, and one query sees every key."""
    if is_causal:
        return {
            "causal": True,
            "query_offset": 0 if q_length > 1 else None,
            "window": sliding_window,
        }
    if sliding_window is None:
        return {}
    return {"window": (sliding_window - 1, sliding_window - 1)}


def with_bias(mask: torch.Tensor | None, bias: torch.Tensor) -> torch.Tensor:
    if mask is None:
        return bias
    if mask.dtype == torch.bool:
        return torch.where(mask, bias, -torch.inf)
    # A sum could overflow, or lift a hidden key off the lowest value.
    return torch.where(visible_pairs(mask), mask + bias, -torch.inf)


def with_blocks(
    mask: torch.Tensor | None,
    block_indices: torch.Tensor,
    module: torch.nn.Module,
    heads: int,
    kv_length: int,
) -> torch.Tensor:
    """Hides the blocks of keys that `block_indices` [B, groups, S, K], padded with -1, omits."""
    size = getattr(getattr(module, "indexer", None), "block_size", None)
    if size is None:
        raise ValueError(
            f"{type(module).__name__} passes block_indices, but has no indexer.block_size"
        )
    spare = -(-kv_length // size)
    listed = torch.zeros((*block_indices.shape[:3], spare + 1), dtype=torch.bool)
    listed.scatter_(3, block_indices.long().masked_fill(block_indices < 0, spare), True)
    keys = listed[..., torch.arange(kv_length) // size]
    keys = keys.repeat_interleave(heads // keys.shape[1], dim=1)
    return keys if mask is None else keys & visible_pairs(mask)


def mean_of_values(
    query: torch.Tensor, value: torch.Tensor, mask: torch.Tensor, attend: Callable[..., Any]
) -> torch.Tensor:
    """[B, H, S or 1, Dv], found where the values are."""
    # A sum of two masks overflows to -inf, which still hides a key when the lowest value does not.
    if mask.dtype != torch.bool and (is_traced(mask) or mask.isneginf().any()):
        return attend(torch.zeros_like(query), mask=~mask.isneginf())
    if isinstance(value, DeviceRows):
        return attend(torch.zeros_like(query[:, :, :1]))
    mean = value.detach().mean(dim=2, keepdim=True).to(query.dtype)
    return mean.repeat_interleave(query.shape[1] // value.shape[1], dim=1)


def check_arguments(module: torch.nn.Module, dropout: float, others: Mapping[str, Any]) -> None:
    if dropout != 0 and getattr(module, "training", True):
        raise ValueError(f"dropout is {dropout}, but Foveal has none; call the model's eval()")
    if others.get("output_attentions"):
        warnings.warn("Foveal gives no attention weights; 'eager' does", stacklevel=1)
    given_names = tuple(name for name, given in others.items() if given is not None)
    if unknown := unknown_keywords(type(module), given_names):
        raise ValueError(
            f"{type(module).__name__} passes {', '.join(unknown)} to its attention, which Foveal "
            "does not take; load this model with another attention"
        )


def attention_forward(
    registered_device: _device.Device | str | None,
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    *,
    is_causal: bool | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    s_aux: torch.Tensor | None = None,
    position_bias: torch.Tensor | None = None,
    indices: torch.Tensor | None = None,
    block_indices: torch.Tensor | None = None,
    **others: Any,
) -> tuple[torch.Tensor, None]:
    """Takes [B, heads, length, D], and returns [B, S, H, Dv] and no weights."""
    check_arguments(module, dropout, others)
    device = registered_device
    attend: Callable[..., Any]
    if isinstance(key, DeviceRows) and key.goes_with(value):
        device, attend = key.cache.device, partial(key.cache.attend, first_key=key.keys.start)
    else:  # If the model computed with one of them, it has the model's dtype, not the cache's.
        key, value = (
            rows.clone() if isinstance(rows, DeviceRows) else rows for rows in (key, value)
        )
        attend = partial(attention, k=key, v=value, device=device)
    batch, heads, q_length, _ = query.shape
    kv_length = key.shape[2]

    options: dict[str, Any] = {}
    mask, masked_rows = attention_mask, None
    if isinstance(mask, CausalMask):
        if mask.written_out is None and mask.shape[2:] == (q_length, kv_length):
            mask, options = None, {"causal": True, "query_offset": 0}
        else:
            mask = mask.write_out()
    if attention_mask is None and not follows_only_the_mask(type(module)):
        causal = getattr(module, "is_causal", False) if is_causal is None else is_causal
        options = unmasked_options(bool(causal), q_length, kv_length, sliding_window)
    if mask is not None and mask.shape[-1] > kv_length:
        mask = mask[..., :kv_length]
    if block_indices is not None:
        mask = with_blocks(mask, block_indices, module, heads, kv_length)
    if mask is not None and position_bias is None and can_share(mask, q_length, kv_length):
        shared = shared_mask(mask, _device.resolve(device))
        options, masked_rows = options | shared.options, shared.fully_masked_rows
    elif mask is not None:
        options["mask"], masked_rows = mask, fully_masked_rows(mask)
    if position_bias is not None:
        options["mask"] = with_bias(mask, position_bias)

    out = torch.empty((batch, q_length, heads, value.shape[3]), dtype=query.dtype)
    attend(
        query,
        scale=scaling,
        softcap=softcap,
        sinks=s_aux,
        indices=None if indices is None else indices[:, None],
        out=out.transpose(1, 2),
        **options,
    )
    if masked_rows is not None and s_aux is None:
        # Eager weighs all keys alike there, and convolutions or pooling carry that to real tokens.
        mean = mean_of_values(query, value, mask, attend)
        filled = torch.where(masked_rows, mean, out.transpose(1, 2))
        out = filled.transpose(1, 2).contiguous()
    return out, None
