"""`attention`, `summarize_mask` and `merge`. docs/reference/operations.md defines them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _host, _native, _scalars
from ._cache_kinds import read_cached
from ._call import calling
from ._device import Device
from ._dispatch import operator
from ._options import Options, check_names, describe, showing_options

if TYPE_CHECKING:
    from typing_extensions import Unpack


@operator(writes=["out"])
@showing_options
def attention(
    q: Any, k: Any, v: Any, *, device: Device | str | None = None, **options: "Unpack[Options]"
) -> Any:
    """Attention of q [B, H, S, D] over k [B, Hkv, L, D] and v [B, Hkv, L, Dv].

    Tensors are NumPy arrays, torch tensors on the CPU or `foveal.Tensor`s, with any strides. The
    result, [B, H, S, Dv], is `out`, or else has the kind and dtype of q. k and v may also be
    a `foveal.Int8` or a `foveal.Quantized`, each in a format of its own.

    Args:
        device: By default that of the `foveal.Tensor`s among the arguments, or the best one.
    """
    check_names("attention", options, Options.__optional_keys__)
    with calling("attention", device, (q, k, v, *options.values())) as call:
        queries = call.rows("q", q, options.get("q_starts") is not None)
        keys_are_packed = options.get("kv_starts") is not None
        keys = read_cached(call, "k", k, is_packed=keys_are_packed)
        values = read_cached(call, "v", v, is_packed=keys_are_packed)
        attend, result = describe(call, options, q, queries, values.channels)
        attend.k, attend.k_scales, _ = keys
        attend.v, attend.v_scales, _ = values
        call.target.submit(attend)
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
        call.target.submit(summarize)
        return summary


@operator()
def merge(
    outputs: Sequence[Any], lses: Sequence[Any], *, device: Device | str | None = None
) -> tuple[Any, Any]:
    """Combines results over disjoint sets of keys into the result over all of them.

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
        call.target.merge([call.view(part) for part in parts], lse_views, out_view, lse_view)
        return out, lse
