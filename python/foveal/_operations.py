"""`attention`, `summarize_mask` and `merge`. docs/operations.md defines what they compute."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _host, _native, _scalars
from ._blocks import BlockLayout
from ._cache_kinds import Paged, Ring, describe_slots, read_cached
from ._call import calling
from ._device import Device
from ._dispatch import operator
from ._options import Options, Tuning


@operator(writes=["out"])
def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    scale: float | None = None,
    causal: bool = False,
    query_offset: Any = None,
    window: int | Sequence[int] | None = None,
    key_ranges: Any = None,
    softcap: float | None = None,
    mask: Any = None,
    mask_factors: Any = None,
    mask_summary: Any = None,
    max_visible_keys: int | None = None,
    alibi_slopes: Any = None,
    sinks: Any = None,
    gate: Any = None,
    kv_lengths: Any = None,
    q_lengths: Any = None,
    q_starts: Any = None,
    kv_starts: Any = None,
    blocks: BlockLayout | None = None,
    indices: Any = None,
    slots: Paged | Ring | None = None,
    return_lse: bool = False,
    batch_invariant: bool = False,
    round_cache_to_f16: bool = False,
    tuning: Tuning | None = None,
    out: Any = None,
    device: Device | str | None = None,
) -> Any:
    """Attention of q [B, H, S, D] over k [B, Hkv, L, D] and v [B, Hkv, L, Dv].

    Tensors are NumPy arrays, torch tensors on the CPU or `foveal.Tensor`s, with any strides. The
    result, [B, H, S, Dv], is `out`, or else has the kind and dtype of q. k and v may also be
    a `foveal.Int8` or a `foveal.Quantized`, each in a format of its own.

    Args:
        scale: Of the scores; 1 / sqrt(D) by default.
        causal: Hides the keys after each query.
        query_offset: The position of the first query, as one number or one for each entry. By
            default the last query sits at the last key; 0 gives PyTorch's `is_causal`.
        window: The number of keys that a query sees, its own included, which needs `causal`.
            Or (left, right): a query at position p sees the keys from p - left to p + right, and -1
            is no limit.
        key_ranges: [B or 1, S, 2]; each query sees only the keys from its begin up to its end.
        softcap: Turns a score x into softcap * tanh(x / softcap); 0 is off.
        mask: Boolean (true keeps a key) or additive; broadcasts to [B, H, S, L]. Its batch and
            heads may be any divisors of B and H, and then repeat.
        mask_factors: [H]; multiplies an additive mask.
        mask_summary: What `summarize_mask` gave for this mask. By default the call makes its own.
        max_visible_keys: A promise that the mask shows no query more keys, which makes a sparse one
            faster. A broken promise is a ValueError.
        alibi_slopes: [H]; subtracts slope * distance from each score.
        sinks: [H]; a score that joins the softmax and has no value.
        gate: [B, H, S, Dv]; the result is multiplied by its sigmoid.
        kv_lengths: [B]; the real keys of each entry.
        q_lengths: [B]; the real queries of each entry. The others give zeros.
        q_starts: [B + 1]; entry b has the tokens from q_starts[b] up to q_starts[b + 1]. Then q,
            the gate, the mask and the results start with [tokens, H] in place of [B, H, S].
        kv_starts: [B + 1]; the same for keys. k and v are then [tokens, Hkv, ...].
        blocks: Hides the blocks of keys that it does not list, which then cost nothing.
        indices: [B, 1 or Hkv, S, K]; the only keys that each query sees, padded with -1.
        slots: Makes k and v paged or a ring.
        return_lse: Return a pair, with the log-sum-exp, float32 [B, H, S], second.
        batch_invariant: An entry's bits do not depend on the other entries, or on padding.
        round_cache_to_f16: Lets a cache of float32, or of ggml's blocks, be rounded for speed.
        device: By default that of the `foveal.Tensor`s among the arguments, or the best one.
    """
    options = Options(
        scale=scale,
        causal=causal,
        query_offset=query_offset,
        window=window,
        key_ranges=key_ranges,
        softcap=softcap,
        mask=mask,
        mask_factors=mask_factors,
        mask_summary=mask_summary,
        max_visible_keys=max_visible_keys,
        alibi_slopes=alibi_slopes,
        sinks=sinks,
        gate=gate,
        blocks=blocks,
        indices=indices,
        kv_lengths=kv_lengths,
        q_lengths=q_lengths,
        q_starts=q_starts,
        return_lse=return_lse,
        batch_invariant=batch_invariant,
        round_cache_to_f16=round_cache_to_f16,
        tuning=tuning,
        out=out,
    )
    with calling("attention", device, (q, k, v, options, slots, kv_starts)) as call:
        queries = call.rows("q", q, q_starts is not None)
        keys = read_cached(call, "k", k, is_packed=kv_starts is not None)
        values = read_cached(call, "v", v, is_packed=kv_starts is not None)
        attend, result = options.describe(call, q, queries, values.channels)
        attend.kv_starts = call.optional("kv_starts", kv_starts, _host.as_integers)
        attend.k, attend.k_scales, _ = keys
        attend.v, attend.v_scales, _ = values
        describe_slots(call, attend, slots)
        call.native_device.attend(attend)
        return result


@operator()
def summarize_mask(mask: Any, *, packed: bool = False, device: Device | str | None = None) -> Any:
    """Finds the blocks that a mask hides or leaves alone, once for all the calls that use it.

    The result is an int32 tensor of the mask's kind, for `attention`'s `mask_summary`. It holds
    only until the mask changes. `packed` is for calls with `q_starts`.
    """
    with calling("summarize_mask", device, (mask,)) as call:
        values = call.read("mask", mask, _host.as_mask)
        summarize = call.new(_native.SummarizeMask)
        summarize.mask = call.view(values)
        summarize.packed = is_packed = _scalars.flag("packed", packed)
        batch, heads, queries, keys = (1, 1, 1, 1, *values.shape)[-4:]
        if is_packed:
            heads, queries = queries, heads
        rows, words = -(-queries // _native.SUMMARY_QUERIES), -(-keys // _native.SUMMARY_KEYS)
        summary, summarize.summary = call.new_output(mask, (batch, heads, rows, words), np.int32)
        call.native_device.summarize_mask(summarize)
        return summary


@operator()
def merge(
    outputs: Sequence[Any], lses: Sequence[Any], *, device: Device | str | None = None
) -> tuple[Any, Any]:
    """Joins results over disjoint sets of keys into the result over all of them.

    Takes a list of outputs [B, H, S, Dv] and a list of their log-sum-exps [B, H, S], and returns
    one of each, of the kind of the first output. Give sinks to one part only, and gate afterwards.
    Packed parts are [tokens, H, Dv] and [tokens, H].
    """
    if not (isinstance(outputs, Sequence) and isinstance(lses, Sequence)):
        raise ValueError("merge: outputs and lses must be lists")
    if len(outputs) != len(lses) or not outputs:
        raise ValueError(
            f"merge: there are {len(outputs)} outputs and {len(lses)} lses; each part needs both"
        )
    with calling("merge", device, (*outputs, *lses)) as call:
        first = call.read("outputs[0]", outputs[0])
        parts = [
            call.rows(f"outputs[{index}]", part, len(first.shape) == 3)
            for index, part in enumerate(outputs)
        ]
        lse_views = [
            call.optional(f"lses[{index}]", lse, _host.as_floats) for index, lse in enumerate(lses)
        ]
        out, out_view = call.new_output(outputs[0], parts[0].shape, parts[0].dtype)
        lse, lse_view = call.new_output(outputs[0], parts[0].shape[:-1], np.float32)
        call.native_device.merge([call.view(part) for part in parts], lse_views, out_view, lse_view)
        return out, lse
