"""`attention` and `merge`. docs/operations.md defines what they compute."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _host, _native, _scalars
from ._call import Call, calling
from ._device import Device
from ._tensor import Tensor


@dataclass(frozen=True)
class Tuning:
    """Overrides of the planner, for tests and measurements."""

    kernel: _native.Kernel = _native.Kernel.AUTO
    key_splits: int = 0


def _align(call: Call, attend: _native.Attend, query_offset: object) -> None:
    if isinstance(query_offset, Tensor) or _host.as_array("query_offset", query_offset).ndim > 0:
        attend.align_to(0, call.optional("query_offset", query_offset, _host.as_integers))
    else:
        attend.align_to(_scalars.integer("query_offset", query_offset), _native.View())


def _force(attend: _native.Attend, tuning: Tuning) -> None:
    if not isinstance(tuning, Tuning):
        raise ValueError(f"tuning is {tuning!r}, but must be a foveal.Tuning")
    key_splits = _scalars.integer("tuning.key_splits", tuning.key_splits, 0, 2**32 - 1)
    attend.force(_native.Kernel(tuning.kernel), key_splits)


def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    scale: float | None = None,
    causal: bool = False,
    query_offset: Any = None,
    window: int | None = None,
    softcap: float | None = None,
    mask: Any = None,
    alibi_slopes: Any = None,
    sinks: Any = None,
    gate: Any = None,
    kv_lengths: Any = None,
    q_lengths: Any = None,
    return_lse: bool = False,
    round_cache_to_f16: bool = False,
    tuning: Tuning | None = None,
    out: Any = None,
    device: Device | str | None = None,
) -> Any:
    """Attention of q [B, H, S, D] over k [B, Hkv, L, D] and v [B, Hkv, L, Dv].

    Tensors are NumPy arrays, torch tensors on the CPU or `foveal.Tensor`s, with any strides. The
    result, [B, H, S, Dv], is `out`, or else has the kind and dtype of q.

    Args:
        scale: Of the scores; 1 / sqrt(D) by default.
        causal: Hides the keys after each query.
        query_offset: The position of the first query, as one number or one for each entry. By
            default the last query sits at the last key; 0 gives PyTorch's `is_causal`.
        window: The number of keys that a query sees, its own included. Needs `causal`.
        softcap: Turns a score x into softcap * tanh(x / softcap); 0 is off.
        mask: Boolean (true keeps a key) or additive; broadcasts to [B, H, S, L].
        alibi_slopes: [H]; subtracts slope * distance from each score.
        sinks: [H]; a score that joins the softmax and has no value.
        gate: [B, H, S, Dv]; the result is multiplied by its sigmoid.
        kv_lengths: [B]; the real keys of each entry.
        q_lengths: [B]; the real queries of each entry. The others give zeros.
        return_lse: Return a pair, with the log-sum-exp, float32 [B, H, S], second.
        round_cache_to_f16: Lets float32 keys and values use the matrix units, at float16 accuracy.
        device: By default that of the `foveal.Tensor`s among the arguments, or the best one.
    """
    optional = (mask, alibi_slopes, sinks, gate, kv_lengths, q_lengths, query_offset)
    with calling("attention", device, (q, k, v, out, *optional)) as call:
        queries, keys, values = call.rows("q", q), call.rows("k", k), call.rows("v", v)
        attend = _native.Attend()
        attend.q, attend.k, attend.v = call.view(queries), call.view(keys), call.view(values)
        attend.mask = call.optional("mask", mask, _host.as_mask)
        attend.alibi_slopes = call.optional("alibi_slopes", alibi_slopes, _host.as_floats)
        attend.sinks = call.optional("sinks", sinks, _host.as_floats)
        attend.gate = call.optional("gate", gate, _host.as_floats)
        attend.kv_lengths = call.optional("kv_lengths", kv_lengths, _host.as_integers)
        attend.q_lengths = call.optional("q_lengths", q_lengths, _host.as_integers)
        attend.causal = _scalars.flag("causal", causal)
        attend.round_cache_to_f16 = _scalars.flag("round_cache_to_f16", round_cache_to_f16)
        if scale is not None:
            attend.scale = _scalars.nonzero_float32("scale", scale)
        if softcap is not None and softcap != 0:
            attend.softcap = _scalars.nonzero_float32("softcap", softcap)
        if window is not None:
            attend.window = _scalars.integer("window", window, 1)
        if query_offset is not None:
            _align(call, attend, query_offset)
        if tuning is not None:
            _force(attend, tuning)

        rows = queries.shape[:3]
        if out is None:
            out, attend.out = call.new_output(q, (*rows, values.shape[3]), queries.dtype)
        else:
            attend.out = call.given_output("out", out)
        result = out
        if _scalars.flag("return_lse", return_lse):
            lse, attend.lse = call.new_output(out, rows, np.float32)
            result = (out, lse)
        call.device._native.attend(attend)
        return result


def merge(
    outputs: Sequence[Any], lses: Sequence[Any], *, device: Device | str | None = None
) -> tuple[Any, Any]:
    """Joins results over disjoint sets of keys into the result over all of them.

    Takes a list of outputs [B, H, S, Dv] and a list of their log-sum-exps [B, H, S], and returns
    one of each, of the kind of the first output. Give sinks to one part only, and gate afterwards.
    """
    if not (isinstance(outputs, Sequence) and isinstance(lses, Sequence)):
        raise ValueError("merge: outputs and lses must be lists")
    if len(outputs) != len(lses) or not outputs:
        raise ValueError(
            f"merge: there are {len(outputs)} outputs and {len(lses)} lses; each part needs both"
        )
    with calling("merge", device, (*outputs, *lses)) as call:
        parts = [call.rows(f"outputs[{index}]", part) for index, part in enumerate(outputs)]
        lse_views = [
            call.optional(f"lses[{index}]", lse, _host.as_floats) for index, lse in enumerate(lses)
        ]
        out, out_view = call.new_output(outputs[0], parts[0].shape, parts[0].dtype)
        lse, lse_view = call.new_output(outputs[0], parts[0].shape[:3], np.float32)
        call.device._native.merge(
            [call.view(part) for part in parts], lse_views, out_view, lse_view
        )
        return out, lse
