"""Drop-ins for PyTorch's and FlashAttention's functions. docs/guides/pytorch.md is the manual."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ._cache_kinds import Paged
from ._device import Device, resolve
from ._errors import UnsupportedError
from ._operations import attention

__all__ = ["flash_attn_varlen_func", "replace_sdpa", "scaled_dot_product_attention"]

_SDPA = "scaled_dot_product_attention"


def _refuse_dropout(function: str, probability: float) -> None:
    if probability != 0:
        raise UnsupportedError(
            f"{function}: dropout_p is {probability}, but Foveal has no dropout; "
            "call the model's eval()"
        )


def _broadcast(name: str, *shapes: Sequence[int]) -> torch.Size:
    try:
        return torch.broadcast_shapes(*shapes)
    except RuntimeError as error:
        listed = ", ".join(str(list(shape)) for shape in shapes)
        raise ValueError(f"{_SDPA}: {name} do not broadcast: {listed}") from error


def _autocast(tensor: Any) -> Any:
    is_cast = tensor is not None and tensor.is_floating_point() and tensor.dtype != torch.float64
    return tensor.to(torch.get_autocast_dtype("cpu")) if is_cast else tensor


def _with_four_axes(tensor: torch.Tensor, batch: Sequence[int]) -> torch.Tensor:
    """It is copied only if its batch axes cannot be seen as one."""
    return tensor.expand(*batch, *tensor.shape[-3:]).reshape(math.prod(batch), *tensor.shape[-3:])


def _with_equal_heads(key: torch.Tensor, value: torch.Tensor) -> list[torch.Tensor]:
    heads = math.lcm(key.shape[-3], value.shape[-3])
    return [
        rows.expand(-1, heads, -1, -1)
        if rows.shape[-3] in (1, heads)
        else rows.repeat_interleave(heads // rows.shape[-3], dim=-3)
        for rows in (key, value)
    ]


def _attend_any_rank(
    rows: list[torch.Tensor], mask: torch.Tensor | None, enable_gqa: bool, options: dict[str, Any]
) -> torch.Tensor:
    rank = max(tensor.dim() for tensor in rows)
    if min(tensor.dim() for tensor in rows) < (3 if enable_gqa else 2):
        raise ValueError(f"{_SDPA}: query, key and value need 2 axes, or 3 with enable_gqa")
    if mask is not None and mask.dim() > rank:
        raise ValueError(f"{_SDPA}: attn_mask has {mask.dim()} axes, and the scores have {rank}")
    # Of three axes the first is best taken for the batch, which may be longer.
    lacks_heads = rank == 3 and not enable_gqa

    def aligned(tensor: torch.Tensor) -> torch.Tensor:
        if lacks_heads:
            return tensor[(None,) * (3 - tensor.dim())].unsqueeze(1)
        return tensor[(None,) * (max(rank, 4) - tensor.dim())]

    query, key, value = map(aligned, rows)
    shared_axes = -3 if enable_gqa else -2
    leading = _broadcast("the batches", *(x.shape[:shared_axes] for x in (query, key, value)))
    *batch, heads = (*leading, query.shape[-3]) if enable_gqa else leading
    query, key, value = (_with_four_axes(x, batch) for x in (query, key, value))
    if mask is not None:
        mask = aligned(mask)
        _check_mask(mask, (*batch, heads, query.shape[2], key.shape[2]))
        is_shared = math.prod(mask.shape[:-3]) == 1
        mask = mask.reshape(mask.shape[-3:]) if is_shared else _with_four_axes(mask, batch)
    key, value = _with_equal_heads(key, value)
    out = _attend(query.expand(-1, heads, -1, -1), key, value, mask, options)
    shape = (*batch, *out.shape[2 if lacks_heads else 1 :])
    return out.reshape(shape[len(shape) - rank :])


def _check_mask(mask: torch.Tensor, scores: Sequence[int]) -> None:
    """Foveal itself would repeat heads that do not broadcast."""
    sizes = zip(reversed(mask.shape), reversed(scores), strict=False)
    if any(size != 1 and size != wanted for size, wanted in sizes):
        raise ValueError(
            f"{_SDPA}: attn_mask is {list(mask.shape)}, which does not broadcast to {list(scores)}"
        )


def _attend(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: torch.Tensor | None,
    options: dict[str, Any],
) -> torch.Tensor:
    batch, heads, length, _ = query.shape
    if heads == 0 or value.shape[3] == 0:
        return query.new_empty((batch, heads, length, value.shape[3]))
    if mask is not None:
        options = {**options, "mask": mask, "adds_lowest_mask_value": True}
    # As in PyTorch, token-major queries give a token-major result, which models then view.
    if heads > 1 and length > 1 and 0 < query.stride(1) < query.stride(2):
        out = query.new_empty((batch, length, heads, value.shape[3])).transpose(1, 2)
        options = {**options, "out": out}
    return attention(query, key, value, **options)


def scaled_dot_product_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    device: Device | str | None = None,
) -> torch.Tensor:
    """PyTorch's function, for tensors on the CPU. It runs on `device`, by default the best one."""
    _refuse_dropout(_SDPA, dropout_p)
    options: dict[str, Any] = {"device": device}
    if scale is not None:
        options["scale"] = scale
    if type(attn_mask).__name__ == "CausalBias":
        bias: Any = attn_mask
        if is_causal or (bias.seq_len_q, bias.seq_len_kv) != (query.shape[-2], key.shape[-2]):
            raise ValueError(f"{_SDPA}: a CausalBias needs the call's lengths, and no is_causal")
        options["causal"], attn_mask = True, None
        is_causal = bias.variant.name == "UPPER_LEFT"
    if is_causal:
        options["causal"], options["query_offset"] = True, 0
    if torch.is_autocast_enabled("cpu"):
        query, key, value, attn_mask = map(_autocast, (query, key, value, attn_mask))
    if not query.dtype == key.dtype == value.dtype:
        raise ValueError(
            f"{_SDPA}: query, key and value are {query.dtype}, {key.dtype} and {value.dtype}, "
            "but must have one dtype"
        )
    q_shape, k_shape, v_shape = query.shape, key.shape, value.shape
    is_usual = (
        len(q_shape) == len(k_shape) == len(v_shape) == 4
        and q_shape[0] == k_shape[0] == v_shape[0]
        and k_shape[1] == v_shape[1]
        and (enable_gqa or q_shape[1] == k_shape[1])
    )
    if not is_usual:
        return _attend_any_rank([query, key, value], attn_mask, enable_gqa, options)
    if attn_mask is not None:
        _check_mask(attn_mask, (*q_shape[:3], k_shape[2]))
    return _attend(query, key, value, attn_mask, options)


def flash_attn_varlen_func(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    cu_seqlens_q: torch.Tensor,
    cu_seqlens_k: torch.Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: torch.Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: torch.Tensor | None = None,
    *,
    device: Device | str | None = None,
) -> Any:
    """FlashAttention's function, on q [tokens, H, D], and k and v [tokens, Hkv, D].

    With a `block_table`, k and v are [pages, page size, Hkv, D]. The longest lengths are not
    needed, and results always repeat. `return_attn_probs` gives (out, the log-sum-exp [H, tokens],
    None).
    """
    _refuse_dropout("flash_attn_varlen_func", dropout_p)
    if block_table is not None:
        k, v = k.transpose(1, 2), v.transpose(1, 2)

    def attend(first: int, end: int, slopes: torch.Tensor | None, **more: Any) -> Any:
        """Of a run of sequences. The other tokens are left alone."""
        key_starts = cu_seqlens_k[first : end + 1]
        if block_table is None:
            more["kv_starts"] = key_starts
        else:
            more.update(kv_lengths=key_starts.diff(), slots=Paged(block_table[first:end]))
        return attention(
            q,
            k,
            v,
            q_starts=cu_seqlens_q[first : end + 1],
            scale=softmax_scale,
            causal=causal,
            window=(max(window_size[0], -1), max(window_size[1], -1)),
            softcap=softcap,
            alibi_slopes=slopes,
            return_lse=True,
            device=device,
            **more,
        )

    sequences = len(cu_seqlens_q) - 1
    if alibi_slopes is None or alibi_slopes.dim() == 1:
        out, lse = attend(0, sequences, alibi_slopes)
    else:  # Each sequence has slopes of its own.
        out, lse = attend(0, min(sequences, 1), alibi_slopes[0])
        for index in range(1, sequences):
            lse = lse.maximum(attend(index, index + 1, alibi_slopes[index], out=out)[1])
    return (out, lse.T.contiguous(), None) if return_attn_probs else out


class replace_sdpa(TorchFunctionMode):  # type: ignore[misc]
    """In this context, the thread's calls of PyTorch's function run on Foveal's `device`."""

    def __init__(self, device: Device | str | None = None) -> None:
        super().__init__()
        resolve(device)  # So that a bad name fails here, and not in the middle of a model.
        self.device = device

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if function is torch.nn.functional.scaled_dot_product_attention:
            return scaled_dot_product_attention(*args, **kwargs, device=self.device)
        # A mode is off within the functions that it is shown, and this one calls the other.
        if function is torch.nn.functional.multi_head_attention_forward and _REDISPATCH:
            with self:
                return _REDISPATCH(function, types, args, kwargs)
        return function(*args, **kwargs)


_REDISPATCH = getattr(torch.overrides, "redispatch_function", None)
