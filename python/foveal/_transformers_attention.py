"""The function that transformers calls for each attention layer."""

import warnings
from typing import Any

import torch

from . import _device
from ._operations import attention
from ._transformers_cache import DeviceRows
from ._transformers_masks import mask_options


class NoBackward(torch.autograd.Function):  # type: ignore[misc]
    """Without it, training would run on, with no gradient through attention."""

    @staticmethod
    def forward(_context: Any, out: torch.Tensor, *_inputs: torch.Tensor) -> torch.Tensor:
        return out.clone()

    @staticmethod
    def backward(_context: Any, *_gradients: torch.Tensor) -> None:
        raise NotImplementedError("Foveal has no backward pass; train with another attention")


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
    if sliding_window is not None and sliding_window < max(q_length, kv_length):
        raise ValueError(
            f"sliding_window is {sliding_window}, which needs a mask or a causal layer"
        )
    return {}


def with_bias(mask: torch.Tensor | None, bias: torch.Tensor) -> torch.Tensor:
    if mask is None:
        return bias
    if mask.dtype == torch.bool:
        return torch.where(mask, bias, -torch.inf)
    # A sum could overflow, or lift a hidden key off the lowest value.
    return torch.where(mask > torch.finfo(mask.dtype).min, mask + bias, -torch.inf)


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
    **others: Any,
) -> tuple[torch.Tensor, None]:
    """Takes [B, heads, length, D], and returns [B, S, H, Dv] and no weights."""
    if dropout != 0:
        raise ValueError(f"dropout is {dropout}, but Foveal has none; call the model's eval()")
    if others.get("block_indices") is not None:
        raise ValueError(
            "Foveal does not take block_indices; load this model with another attention"
        )
    if others.get("output_attentions"):
        warnings.warn("Foveal gives no attention weights; 'eager' does", stacklevel=1)

    k, v = (rows.rows if isinstance(rows, DeviceRows) else rows for rows in (key, value))
    device = k.device if isinstance(key, DeviceRows) else _device.resolve(registered_device)
    batch, heads, q_length, _ = query.shape
    kv_length = key.shape[2]
    if attention_mask is None:
        causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
        options = unmasked_options(bool(causal), q_length, kv_length, sliding_window)
    else:
        options = mask_options(attention_mask, kv_length, device)
    if position_bias is not None:
        mask = attention_mask[..., :kv_length] if "mask" in options else None  # type: ignore[index]
        options["mask"] = with_bias(mask, position_bias)

    out = torch.empty((batch, q_length, heads, value.shape[3]), dtype=query.dtype)
    attention(
        query,
        k,
        v,
        scale=scaling,
        softcap=softcap,
        sinks=s_aux,
        indices=None if indices is None else indices[:, None],
        out=out.transpose(1, 2),
        device=device,
        **options,
    )
    inputs = [given for given in (query, key, value, s_aux, position_bias) if given is not None]
    if torch.is_grad_enabled() and any(given.requires_grad for given in inputs):
        out = NoBackward.apply(out, *inputs)
    return out, None
