"""ONNX's attention operators. docs/reference/onnx.md has their contracts.

Arguments have ONNX's names, with the inputs in its order. The result is the tuple of its outputs.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _host, _native, _scalars
from ._cache_arguments import on_host
from ._call import Call, calling
from ._device import Device
from ._dispatch import operator
from ._errors import UnsupportedError
from ._stand_ins import StandIn
from ._tensor import Tensor

__all__ = ["attention", "group_query_attention", "multi_head_attention", "sparse_attention"]

# What Foveal lacks, with the values besides None that ask for none of it.
_NEUTRAL_IN_GROUP_QUERY = {"qk_output": (0,)}
_NEUTRAL_IN_MULTI_HEAD = dict.fromkeys(["past_sequence_length", "cache_indirection"], ())
# The softmax is always in f32, which satisfies FLOAT, FLOAT16 and BFLOAT16.
_NEUTRAL_IN_ATTENTION = {
    "qk_matmul_output": (False,),
    "qk_matmul_output_mode": (0,),
    "softmax_precision": (1, 10, 16),
}


def _updates_past(given: Mapping[str, Any], is_traced: bool) -> bool:
    """Whether GroupQueryAttention's past has room. A tracer cannot see a tensor, and assumes so."""
    shape: tuple[int, ...] = getattr(given.get("past_key"), "shape", ())
    total = given.get("total_sequence_length")
    if len(shape) != 4 or total is None:
        return False
    if given.get("sliding_window_cache"):
        return True
    if is_traced and not isinstance(total, int) and hasattr(total, "dtype"):
        return True
    if is_traced and not isinstance(total, list | tuple):
        return bool(shape[2] >= total)
    try:
        return bool(shape[2] >= _host.as_array("total_sequence_length", total).item())
    except (TypeError, ValueError):  # The call itself says what is wrong.
        return False


@operator(writes=["past_key", "past_value"])
def sparse_attention(
    query: Any,
    key: Any = None,
    value: Any = None,
    past_key: Any = None,
    past_value: Any = None,
    block_row_indices: Any = None,
    block_col_indices: Any = None,
    total_sequence_length: Any = None,
    key_total_sequence_lengths: Any = None,
    cos_cache: Any = None,
    sin_cache: Any = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    sparse_block_size: int,
    scale: float | None = None,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    device: Device | str | None = None,
    **unsupported: Any,
) -> tuple[Any, Any, Any]:
    """com.microsoft.SparseAttention. Returns the output, and the caches, updated in place."""
    given = dict(locals())
    _refuse("SparseAttention", unsupported, {})
    with calling("SparseAttention", device, given.values()) as call:
        node = call.new(_native.SparseAttention)
        output = _describe_decoder(call, node, given)
        node.past_key = call.given_output("past_key", past_key)
        node.past_value = call.given_output("past_value", past_value)
        for name in ("block_row_indices", "block_col_indices", "key_total_sequence_lengths"):
            setattr(node, name, call.required(name, given[name], _host.as_integers))
        node.sparse_block_size = _scalars.integer("sparse_block_size", sparse_block_size)
        call.target.submit(node)
        return output, past_key, past_value


@operator(writes=["past_key", "past_value"], when=_updates_past)
def group_query_attention(
    query: Any,
    key: Any = None,
    value: Any = None,
    past_key: Any = None,
    past_value: Any = None,
    seqlens_k: Any = None,
    total_sequence_length: Any = None,
    cos_cache: Any = None,
    sin_cache: Any = None,
    position_ids: Any = None,
    attention_bias: Any = None,
    head_sink: Any = None,
    k_scale: Any = None,
    v_scale: Any = None,
    q_norm_weight: Any = None,
    k_norm_weight: Any = None,
    query_seqlens: Any = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float | None = None,
    softcap: float | None = None,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = 0,
    causal: int = 1,
    sliding_window_cache: int = 0,
    qk_norm_epsilon: float = 1e-6,
    q_norm_epsilon: float | None = None,
    k_norm_epsilon: float | None = None,
    k_quant_type: str | bytes = "NONE",
    v_quant_type: str | bytes = "NONE",
    kv_cache_bit_width: int = 0,
    device: Device | str | None = None,
    **unsupported: Any,
) -> tuple[Any, Any, Any]:
    """com.microsoft.GroupQueryAttention. Returns the output, present_key and present_value.

    A past with room for total_sequence_length is updated in place, and is the present. So is a
    sliding_window_cache.
    """
    given = dict(locals())
    _refuse("GroupQueryAttention", unsupported, _NEUTRAL_IN_GROUP_QUERY)
    with calling("GroupQueryAttention", device, given.values()) as call:
        node = call.new(_native.GroupQueryAttention)
        output = _describe_decoder(call, node, given)
        node.sliding_window_cache = _scalars.flag("sliding_window_cache", sliding_window_cache)
        if node.sliding_window_cache:
            seqlens_k, query_seqlens = on_host(seqlens_k), on_host(query_seqlens)
        node.seqlens_k = call.required("seqlens_k", seqlens_k, _host.as_integers)
        node.query_seqlens = call.optional("query_seqlens", query_seqlens, _host.as_integers)
        node.bidirectional = not _scalars.flag("causal", causal)
        _describe_norms_and_scales(call, node, given)
        node.position_ids = call.optional("position_ids", position_ids, _host.as_integers)
        node.attention_bias = call.optional("attention_bias", attention_bias, _as_onnx_mask)
        node.head_sink = call.optional("head_sink", head_sink, _host.as_floats)
        node.softcap = _scalars.float32_or_off("softcap", softcap)
        node.local_window_size = _scalars.integer("local_window_size", local_window_size)
        if node.local_window_size == 0:
            raise ValueError("local_window_size is 0, but must be positive or -1")
        # The schema gives -1 as its default.
        node.smooth_softmax = smooth_softmax != -1 and _scalars.flag(
            "smooth_softmax", smooth_softmax
        )
        present = _describe_present(call, node, output, past_key, past_value)
        call.target.submit(node)
        return output, *present


@operator()
def attention(
    Q: Any,
    K: Any,
    V: Any,
    attn_mask: Any = None,
    past_key: Any = None,
    past_value: Any = None,
    nonpad_kv_seqlen: Any = None,
    *,
    is_causal: int = 0,
    q_num_heads: int | None = None,
    kv_num_heads: int | None = None,
    scale: float | None = None,
    softcap: float | None = None,
    left_window_size: int = -1,
    right_window_size: int = -1,
    device: Device | str | None = None,
    **unsupported: Any,
) -> tuple[Any, Any, Any]:
    """ai.onnx Attention, opsets 23 to 26. Returns Y, present_key and present_value.

    Without a past, those two are views of K and V.
    """
    _refuse("Attention", unsupported, _NEUTRAL_IN_ATTENTION)
    arguments = (Q, K, V, attn_mask, past_key, past_value, nonpad_kv_seqlen)
    with calling("Attention", device, arguments) as call:
        node = call.new(_native.OnnxAttention)
        queries, keys, values = call.read("Q", Q), call.read("K", K), call.read("V", V)
        node.q, node.k, node.v = call.view(queries), call.view(keys), call.view(values)
        node.attn_mask = call.optional("attn_mask", attn_mask, _as_onnx_mask)
        node.past_key = call.optional("past_key", past_key)
        node.past_value = call.optional("past_value", past_value)
        node.nonpad_kv_seqlen = call.optional(
            "nonpad_kv_seqlen", nonpad_kv_seqlen, _host.as_integers
        )
        node.is_causal = _scalars.flag("is_causal", is_causal)
        node.scale = 0 if scale is None else _scalars.nonzero_float32("scale", scale)
        node.softcap = _scalars.float32_or_off("softcap", softcap)
        node.set_two_sided_window(
            _scalars.integer("left_window_size", left_window_size, -1),
            _scalars.integer("right_window_size", right_window_size, -1),
        )
        if q_num_heads is not None:
            node.q_num_heads = _scalars.integer("q_num_heads", q_num_heads, 1, 65535)
        if kv_num_heads is not None:
            node.kv_num_heads = _scalars.integer("kv_num_heads", kv_num_heads, 1, 65535)

        batch, heads, length, _ = _with_heads("Q", queries, "q_num_heads", q_num_heads).shape
        present = [
            _with_heads(name, rows, "kv_num_heads", kv_num_heads)
            for name, rows in (("K", keys), ("V", values))
        ]
        value_dim = present[1].shape[3]
        is_hidden = len(queries.shape) == 3
        shape = (
            (batch, length, heads * value_dim) if is_hidden else (batch, heads, length, value_dim)
        )
        y, node.y = call.new_output(Q, shape, queries.dtype)
        if past_key is not None:
            past = call.rows("past_key", past_key).shape[2]
            (present[0], node.present_key), (present[1], node.present_value) = (
                call.new_output(Q, _longer(rows.shape, past), rows.dtype) for rows in present
            )
        elif _host.is_torch(K) and _host.is_torch(V):
            present = [
                _with_heads("K", K, "kv_num_heads", kv_num_heads),
                _with_heads("V", V, "kv_num_heads", kv_num_heads),
            ]
        call.target.submit(node)
        return y, present[0], present[1]


@operator()
def multi_head_attention(
    query: Any,
    key: Any = None,
    value: Any = None,
    bias: Any = None,
    key_padding_mask: Any = None,
    attention_bias: Any = None,
    past_key: Any = None,
    past_value: Any = None,
    *,
    num_heads: int,
    scale: float | None = None,
    mask_filter_value: float = -10000.0,
    unidirectional: int = 0,
    device: Device | str | None = None,
    **unsupported: Any,
) -> tuple[Any, Any, Any]:
    """com.microsoft.MultiHeadAttention. Returns the output, present_key and present_value."""
    given = dict(locals())
    _refuse("MultiHeadAttention", unsupported, _NEUTRAL_IN_MULTI_HEAD)
    if key is None or value is None:
        raise UnsupportedError("MultiHeadAttention: a packed query or key is not supported")
    with calling("MultiHeadAttention", device, given.values()) as call:
        node = call.new(_native.MultiHeadAttention)
        node.num_heads = _scalars.integer("num_heads", num_heads, 1, 65535)
        node.scale = _scalars.float32_or_off("scale", scale)
        node.mask_filter_value = _scalars.nonzero_float32("mask_filter_value", mask_filter_value)
        node.unidirectional = _scalars.flag("unidirectional", unidirectional)
        queries = call.with_axes("query", query, "batch, length, heads * head_dim")
        keys, values = call.read("key", key), call.read("value", value)
        node.query, node.key, node.value = call.view(queries), call.view(keys), call.view(values)
        if key_padding_mask is not None:
            key_padding_mask, attention_bias = on_host(key_padding_mask), on_host(attention_bias)
        node.key_padding_mask = call.optional(
            "key_padding_mask", key_padding_mask, _host.as_integers
        )
        node.attention_bias = call.optional("attention_bias", attention_bias, _as_onnx_mask)
        node.bias = call.optional("bias", bias, _host.as_floats)
        node.past_key = call.optional("past_key", past_key)
        node.past_value = call.optional("past_value", past_value)

        past = 0 if past_key is None else call.rows("past_key", past_key).shape[2]
        shapes = [
            _longer(_with_heads(name, rows, "num_heads", num_heads).shape, past)
            for name, rows in (("key", keys), ("value", values))
        ]
        hidden = (*queries.shape[:2], num_heads * shapes[1][3])
        output, node.output = call.new_output(query, hidden, queries.dtype)
        present_key, node.present_key = call.new_output(query, shapes[0], keys.dtype)
        present_value, node.present_value = call.new_output(query, shapes[1], values.dtype)
        call.target.submit(node)
        return output, present_key, present_value


def _refuse(
    operator: str, given: Mapping[str, object], neutral: Mapping[str, tuple[object, ...]]
) -> None:
    for name, value in given.items():
        is_plain = isinstance(value, int | str | bytes | np.integer)
        if name in neutral and (value is None or (is_plain and value in neutral[name])):
            continue
        what = f"{name} = {value!r}" if is_plain else name
        raise UnsupportedError(f"{operator}: {what} is not supported")


def _as_onnx_mask(name: str, array: _host.Array) -> _host.Array:
    """ONNX adds every mask that is not boolean, and only -inf hides a key."""
    if array.dtype == np.float64:
        array = np.where(np.isinf(array), array, np.maximum(array, np.finfo(np.float32).min))
    return _host.as_floats(name, array)


def _with_heads(name: str, rows: Tensor | _host.Array, attribute: str, heads: int | None) -> Any:
    """A view [batch, heads, length, head_dim]."""
    if len(rows.shape) == 4:
        return rows
    if len(rows.shape) != 3:
        raise ValueError(f"{name} has {len(rows.shape)} axes, but must have 3 or 4")
    if heads is None or rows.shape[2] % heads != 0:
        raise ValueError(
            f"{attribute} is {heads}, but must divide the {rows.shape[2]} channels of {name}"
        )
    if isinstance(rows, Tensor):
        return rows._split_last_axis(heads).swapaxes(1, 2)
    return rows.reshape(*rows.shape[:2], heads, rows.shape[2] // heads).swapaxes(1, 2)


def _longer(shape: tuple[int, ...], tokens: int) -> tuple[int, ...]:
    return (*shape[:2], shape[2] + tokens, shape[3])


def _describe_decoder(
    call: Call,
    node: _native.SparseAttention | _native.GroupQueryAttention,
    given: Mapping[str, Any],
) -> Any:
    """Fills in what both of Microsoft's operators have, but for the past. Returns the output."""
    queries = call.with_axes("query", given["query"], "batch, length, heads * head_dim")
    node.query = call.view(queries)
    node.key, node.value = (call.optional(name, given[name]) for name in ("key", "value"))
    for name in ("cos_cache", "sin_cache"):
        if given[name] is not None:
            setattr(node, name, call.table(name, given[name]))
    node.num_heads = _scalars.integer("num_heads", given["num_heads"], 1, 65535)
    node.kv_num_heads = _scalars.integer("kv_num_heads", given["kv_num_heads"], 1, 65535)
    node.scale = _scalars.float32_or_off("scale", given["scale"])
    node.do_rotary = _scalars.flag("do_rotary", given["do_rotary"])
    node.rotary_interleaved = _scalars.flag("rotary_interleaved", given["rotary_interleaved"])
    total = call.numbers("total_sequence_length", given["total_sequence_length"])
    if total.size != 1:
        raise ValueError(f"total_sequence_length has {total.size} numbers, but must have one")
    node.total_sequence_length = _scalars.integer("total_sequence_length", total.item(), 0, 2**28)

    heads = node.num_heads + (2 * node.kv_num_heads if given["key"] is None else 0)
    shape = (*queries.shape[:2], queries.shape[2] * node.num_heads // heads)
    output, node.output = call.new_output(given["query"], shape, queries.dtype)
    return output


def _describe_norms_and_scales(
    call: Call, node: _native.GroupQueryAttention, given: Mapping[str, Any]
) -> None:
    for name in ("q_norm_weight", "k_norm_weight", "k_scale", "v_scale"):
        setattr(node, name, call.optional(name, given[name], _host.as_floats))
    for name in ("q_norm_epsilon", "k_norm_epsilon"):
        source = "qk_norm_epsilon" if given[name] is None else name
        setattr(node, name, _scalars.nonzero_float32(source, given[source]))
    node.kv_cache_bit_width = _scalars.integer("kv_cache_bit_width", given["kv_cache_bit_width"])
    for name, scales in (("k_quant_type", "k_scale"), ("v_quant_type", "v_scale")):
        kind = given[name].decode() if isinstance(given[name], bytes) else given[name]
        allowed = ["NONE"] if given[scales] is None else ["PER_TENSOR", "PER_CHANNEL"]
        if kind not in allowed:
            state = "without" if given[scales] is None else "with"
            raise ValueError(
                f"{name} is {kind!r}, but {state} {scales} it is {' or '.join(allowed)}"
            )


def _cache_view(call: Call, cache: Tensor | _host.Array) -> _native.View:
    """A cache of 4 bits is uint8, whose bytes the library takes as int8."""
    return call.view(cache, _native.DType.I8 if cache.dtype == _host.BYTES else None)


def _describe_present(
    call: Call, node: _native.GroupQueryAttention, output: Any, past_key: Any, past_value: Any
) -> tuple[Any, Any]:
    total = node.total_sequence_length
    bytes_too = _host.BYTES if node.kv_cache_bit_width == 4 else None
    pasts = {"past_key": past_key, "past_value": past_value}
    read = {n: call.rows(n, x, also=bytes_too) for n, x in pasts.items() if x is not None}
    for name, cache in read.items():
        setattr(node, name, _cache_view(call, cache))
    past = read["past_key"] if past_key is not None else call.read("output", output)
    slots = 0 if past_key is None else past.shape[2]
    if isinstance(total, StandIn):  # As `_updates_past` assumes.
        total = output.shape[1] if past_key is None else slots
    if past_key is not None and (node.sliding_window_cache or slots >= total):
        for name, given in pasts.items():
            call.check_writable(name, given)
        return past_key, past_value
    batch, tokens, channels = output.shape
    if slots + tokens < total:  # Before memory is taken on its word.
        raise ValueError(
            f"total_sequence_length is {total}, but past_key has {slots} slots "
            f"and there are {tokens} new tokens"
        )
    head_dim = channels // node.num_heads if past_key is None else past.shape[3]
    shape = (batch, node.kv_num_heads, total, head_dim)
    stored_as = _native.DType.I8 if past.dtype == _host.BYTES else None
    present_key, node.present_key = call.new_output(output, shape, past.dtype, 0, stored_as)
    present_value, node.present_value = call.new_output(output, shape, past.dtype, 0, stored_as)
    return present_key, present_value
