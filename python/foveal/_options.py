"""The keywords that `attention` and `KVCache.attend` share, and their way into a native call."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _host, _native, _scalars
from ._blocks import BlockLayout, native_blocks
from ._call import Call
from ._tensor import Tensor


@dataclass(frozen=True)
class Tuning:
    """Overrides of the planner, for tests and measurements."""

    kernel: _native.Kernel = _native.Kernel.AUTO
    key_splits: int = 0
    tunables: str = ""  # "name=value,...", with names that may change between releases.


@dataclass
class Options:
    scale: float | None = None
    causal: bool = False
    query_offset: Any = None
    window: int | Sequence[int] | None = None
    key_ranges: Any = None
    softcap: float | None = None
    mask: Any = None
    mask_factors: Any = None
    mask_summary: Any = None
    max_visible_keys: int | None = None
    alibi_slopes: Any = None
    sinks: Any = None
    gate: Any = None
    blocks: BlockLayout | None = None
    indices: Any = None
    kv_lengths: Any = None
    q_lengths: Any = None
    q_starts: Any = None
    return_lse: bool = False
    batch_invariant: bool = False
    round_cache_to_f16: bool = False
    tuning: Tuning | None = None
    out: Any = None

    def describe(
        self, call: Call, q: object, queries: Tensor | _host.Array, value_dim: int
    ) -> tuple[_native.Attend, Any]:
        """Returns the call, still without its cache, and its result, which is of q's kind."""
        is_packed = self.q_starts is not None
        attend = call.new(_native.Attend)
        attend.q = call.view(queries)
        attend.mask = call.optional("mask", self.mask, _host.as_mask)
        attend.mask_factors = call.optional("mask_factors", self.mask_factors, _host.as_floats)
        attend.mask_summary = call.optional("mask_summary", self.mask_summary)
        attend.key_ranges = call.optional("key_ranges", self.key_ranges, _host.as_integers)
        attend.alibi_slopes = call.optional("alibi_slopes", self.alibi_slopes, _host.as_floats)
        attend.sinks = call.optional("sinks", self.sinks, _host.as_floats)
        attend.gate = call.optional("gate", self.gate, _host.as_floats)
        attend.blocks = native_blocks(call, self.blocks)
        attend.indices = call.optional("indices", self.indices, _host.as_integers)
        call.describe_batch(attend, self.kv_lengths, self.q_lengths, self.q_starts)
        self._describe_scalars(attend)
        if self.query_offset is not None:
            _align(call, attend, self.query_offset)

        rows, out = queries.shape[:-1], self.out
        if out is None:
            fill = 0 if is_packed else None
            out, attend.out = call.new_output(q, (*rows, value_dim), queries.dtype, fill)
        else:
            attend.out = call.given_output("out", out)
        if not _scalars.flag("return_lse", self.return_lse):
            return attend, out
        lse, attend.lse = call.new_output(out, rows, np.float32, -np.inf if is_packed else None)
        return attend, (out, lse)

    def _describe_scalars(self, attend: _native.Attend) -> None:
        attend.causal = _scalars.flag("causal", self.causal)
        attend.batch_invariant = _scalars.flag("batch_invariant", self.batch_invariant)
        attend.round_cache_to_f16 = _scalars.flag("round_cache_to_f16", self.round_cache_to_f16)
        if self.scale is not None:
            attend.scale = _scalars.nonzero_float32("scale", self.scale)
        if self.softcap is not None and self.softcap != 0:
            attend.softcap = _scalars.nonzero_float32("softcap", self.softcap)
        if self.window is not None:
            _set_window(attend, self.window)
        if self.max_visible_keys is not None:
            attend.max_visible_keys = _scalars.integer("max_visible_keys", self.max_visible_keys, 1)
        if self.tuning is not None:
            _force(attend, self.tuning)


def _set_window(attend: _native.Attend, window: int | Sequence[int]) -> None:
    if not isinstance(window, tuple | list):
        attend.window = _scalars.integer("window", window, 1)
    elif len(window) == 2:
        attend.set_two_sided_window(*(_scalars.integer("window", side) for side in window))
    else:
        raise ValueError(f"window is {window!r}, but must be a number or (left, right)")


def _align(call: Call, attend: _native.Attend, query_offset: object) -> None:
    if isinstance(query_offset, Tensor) or call.numbers("query_offset", query_offset).shape:
        attend.align_to(0, call.optional("query_offset", query_offset, _host.as_integers))
    else:
        attend.align_to(_scalars.integer("query_offset", query_offset), _native.View())


def _force(attend: _native.Attend, tuning: Tuning) -> None:
    if not isinstance(tuning, Tuning):
        raise ValueError(f"tuning is {tuning!r}, but must be a foveal.Tuning")
    key_splits = _scalars.integer("tuning.key_splits", tuning.key_splits, 0, 2**32 - 1)
    if not isinstance(tuning.tunables, str) or not tuning.tunables.isprintable():
        raise ValueError(f"tuning.tunables is {tuning.tunables!r}, but must be like 'teams=4'")
    attend.force(_native.Kernel(tuning.kernel), key_splits, tuning.tunables)
