"""`pool`, `score`, `top_k` and `select`. docs/reference/top-k.md defines what they compute."""

from typing import Any

import numpy as np

from . import _host, _native, _scalars
from ._append import RmsNorm, Rotary, native_norm, native_rotary
from ._call import Call, calling
from ._device import Device
from ._dispatch import operator

_MAX_LENGTH = 2**28
_MAX_BLOCK_SIZE = 1024


@operator(writes=["out"])
def pool(
    k: Any,
    block_size: int,
    *,
    norm: RmsNorm | None = None,
    rotary: Rotary | None = None,
    kv_lengths: Any = None,
    new_lengths: Any = None,
    out: Any = None,
    device: Device | str | None = None,
) -> Any:
    """The mean of each block of raw keys k [B, L, ID], then the norm, then the rotary.

    The result is `out`, or else float32 [B, L // block_size, ID], with zeros past `kv_lengths`.

    Args:
        kv_lengths: [B]; the real keys of each sequence.
        new_lengths: [B]; only the blocks that so many last keys complete are written to `out`.
    """
    arguments = (k, out, norm, rotary, kv_lengths, new_lengths)
    with calling("pool", device, arguments, {"q_lengths": "new_lengths"}) as call:
        keys = call.with_axes("k", k, "batch, length, head_dim")
        step = call.new(_native.Pool)
        step.k = call.view(keys)
        step.block_size = _scalars.integer("block_size", block_size, 1)
        step.norm, step.rotary = native_norm(call, norm), native_rotary(call, rotary)
        step.kv_lengths = call.optional("kv_lengths", kv_lengths, _host.as_integers)
        step.q_lengths = call.optional("new_lengths", new_lengths, _host.as_integers)
        if out is None:
            batch, length, head_dim = keys.shape
            shape = (batch, length // step.block_size, head_dim)
            out, step.out = call.new_output(k, shape, np.float32, 0)
        else:
            step.out = call.given_output("out", out)
        call.target.submit(step)
        return out


@operator()
def score(
    index_q: Any,
    index_k: Any,
    *,
    block_size: int = 1,
    weights: Any = None,
    kv_lengths: Any = None,
    q_lengths: Any = None,
    device: Device | str | None = None,
) -> Any:
    """What `select` ranks, as float32 [B, S, N], with -inf for the blocks that are not seen."""
    arguments = (index_q, index_k, block_size, weights, kv_lengths, q_lengths)
    with calling("score", device, arguments) as call:
        step = call.new(_native.Score)
        shape = _describe_indexer(call, step, *arguments)
        out, step.out = call.new_output(index_q, shape, np.float32)
        call.target.submit(step)
        return out


@operator()
def top_k(scores: Any, k: int, *, lengths: Any = None, device: Device | str | None = None) -> Any:
    """The places of the k largest scores of each row of [rows, N], as int32 [rows, k].

    They are ascending, and padded with -1. Ties go to the lower place, and NaN ranks last.
    `lengths` [rows] gives the scores of each row that count.
    """
    renamed = {"kv_lengths": "lengths", "the keys, or short of the new rows": "the scores"}
    with calling("top_k", device, (scores, lengths), renamed) as call:
        rows = call.with_axes("scores", scores, "rows, scores")
        step = call.new(_native.TopK)
        step.scores = call.view(rows)
        step.lengths = call.optional("lengths", lengths, _host.as_integers)
        shape = (rows.shape[0], _scalars.integer("k", k, 0, _MAX_LENGTH))
        out, step.out = call.new_output(scores, shape, np.int32)
        call.target.submit(step)
        return out


@operator()
def select(
    index_q: Any,
    index_k: Any,
    *,
    budget: int,
    block_size: int = 1,
    weights: Any = None,
    kv_lengths: Any = None,
    q_lengths: Any = None,
    fill_budget: bool = False,
    device: Device | str | None = None,
) -> Any:
    """The `indices` for `attention`: the tokens of each query's best blocks, then its last few.

    index_q is [B, IH, S, ID], and index_k [B, N, ID] has a key for each block. A block's score is
    the sum over heads of weight * max(0, q . k). The result is int32
    [B, 1, S, budget + block_size - 1], ascending and padded with -1.

    Args:
        budget: The tokens to pick, in whole blocks.
        weights: [B, IH, S]; 1 by default.
        kv_lengths: [B]; in tokens, and N * block_size by default. The last query is the last token.
        q_lengths: [B]; the real queries of each sequence. The others get only padding.
        fill_budget: Fills the padding from the first tokens of the next best block.
    """
    arguments = (index_q, index_k, block_size, weights, kv_lengths, q_lengths)
    with calling("select", device, arguments) as call:
        step = call.new(_native.Select)
        batch, tokens, _ = _describe_indexer(call, step, *arguments)
        step.budget = _scalars.integer("budget", budget, 1, _MAX_LENGTH)
        step.fill_budget = _scalars.flag("fill_budget", fill_budget)
        shape = (batch, 1, tokens, step.budget + step.block_size - 1)
        out, step.out = call.new_output(index_q, shape, np.int32)
        call.target.submit(step)
        return out


def _describe_indexer(
    call: Call,
    step: _native.Score | _native.Select,
    index_q: object,
    index_k: object,
    block_size: object,
    weights: object,
    kv_lengths: object,
    q_lengths: object,
) -> tuple[int, int, int]:
    """Returns the shape of the scores."""
    queries = call.rows("index_q", index_q)
    keys = call.with_axes("index_k", index_k, "batch, blocks, head_dim")
    step.index_q, step.index_k = call.view(queries), call.view(keys)
    step.block_size = _scalars.integer("block_size", block_size, 1, _MAX_BLOCK_SIZE)
    step.weights = call.optional("weights", weights, _host.as_floats)
    step.kv_lengths = call.optional("kv_lengths", kv_lengths, _host.as_integers)
    step.q_lengths = call.optional("q_lengths", q_lengths, _host.as_integers)
    return queries.shape[0], queries.shape[2], keys.shape[1]
