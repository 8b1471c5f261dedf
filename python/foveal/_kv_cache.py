"""A KV cache that keeps its own memory and lengths."""

from dataclasses import replace
from typing import Any

import numpy as np
import numpy.typing as npt

from . import _device, _host, _native, _scalars
from ._append import RENAMED, RmsNorm, Rotary, native_norm, native_rotary, new_rows
from ._cache_arguments import cache_dtype, on_host, per_entry, truncated_lengths
from ._call import calling
from ._dispatch import eager_only
from ._options import Options
from ._stateful import State, Stateful, all_or_nothing


class KVCache(Stateful):
    """The keys and values of one layer, on a device.

    `dtype` is "float16", "bfloat16", "float32" or "int8". `value_dim` is V's head size, if it is
    not `head_dim`. A `window` makes the cache a ring, which never fills up: attention is then
    causal with that window, and a step has at most capacity - window + 1 tokens.

    A call that raises leaves the lengths and their keys as they were.
    """

    @eager_only(reads_self=False)
    def __init__(
        self,
        batch: int,
        kv_heads: int,
        capacity: int,
        head_dim: int,
        *,
        dtype: npt.DTypeLike = "float16",
        value_dim: int | None = None,
        window: int | None = None,
        device: _device.Device | str | None = None,
    ) -> None:
        with calling("KVCache", device) as call:
            sizes = {
                "batch": batch,
                "kv_heads": kv_heads,
                "capacity": capacity,
                "head_dim": head_dim,
                "value_dim": head_dim if value_dim is None else value_dim,
            }
            self._sizes = [_scalars.integer(name, size, 1) for name, size in sizes.items()]
            self._dtype = cache_dtype(dtype)
            self._device = call.device
            self._is_ring = window is not None
            self._native = _native.KVCache(
                call.device._native,
                self._sizes,
                _host.DTYPES[self._dtype],
                0 if window is None else _scalars.integer("window", window, 1),
            )
        self._memory = State()

    @property
    def device(self) -> _device.Device:
        return self._device

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def capacity(self) -> int:
        return self._sizes[2]

    @property
    @eager_only()
    def lengths(self) -> npt.NDArray[np.int32]:
        """A copy of the number of keys that each entry has had."""
        with self._memory.looking():
            return np.array(self._native.lengths(), np.int32)

    def __repr__(self) -> str:
        return f"<foveal.KVCache {self.dtype} {self._sizes[:4]} on {self.device.info.name}>"

    @all_or_nothing(writes=["self"])
    def append(
        self,
        k: Any,
        v: Any,
        *,
        new_lengths: Any = None,
        q_starts: Any = None,
        norm: RmsNorm | None = None,
        rotary: Rotary | None = None,
    ) -> None:
        """Adds k [B, Hkv, S, D], after its norm and rotary, and v [B, Hkv, S, Dv].

        `new_lengths` [B] gives the real rows of each entry. With `q_starts` the rows are packed, as
        in `attention`.
        """
        with calling("append", self.device, renamed=RENAMED) as call:
            if isinstance(rotary, Rotary):
                rotary = replace(rotary, positions=on_host(rotary.positions))
            step = new_rows(call, k, v, norm, rotary)
            call.describe_batch(step, None, on_host(new_lengths), on_host(q_starts))
            self._memory.change(self._native.append, step, undo=self._roll_back())

    @eager_only(writes=["out"])
    def attend(
        self, q: Any, *, norm: RmsNorm | None = None, rotary: Rotary | None = None, **options: Any
    ) -> Any:
        """Attention of q [B, H, S, D], after its norm and rotary, over the keys so far.

        The options are those of `attention`, less `kv_lengths`, `kv_starts`, `slots` and `device`.
        `q_lengths` defaults to the last append's `new_lengths`.
        """
        if unknown := options.keys() - vars(Options()).keys():
            raise TypeError(f"KVCache.attend has no option {min(unknown)!r}")
        is_two_sided = isinstance(options.get("window"), tuple | list)
        if self._is_ring and not is_two_sided and not options.get("causal", True):
            raise ValueError("attention: causal is False, but a cache with a window is causal")
        given = Options(**options)
        given.q_lengths, given.q_starts = on_host(given.q_lengths), on_host(given.q_starts)
        with calling("attention", self.device) as call:
            queries = call.rows("q", q, given.q_starts is not None)
            attend, result = given.describe(call, q, queries, self._sizes[4])
            self._memory.use(
                self._native.attend, attend, native_norm(call, norm), native_rotary(call, rotary)
            )
            return result

    @all_or_nothing()
    def truncate(self, lengths: Any) -> None:
        """Rolls back to shorter lengths: one for each entry, or one for all."""
        with calling("truncate", self.device):
            kept = truncated_lengths(lengths, self._sizes[0])
            self._memory.change(self._native.truncate, kept)
            if not any(kept):
                self._memory.history = None

    @all_or_nothing()
    def reorder(self, entries: Any) -> None:
        """Entry b becomes a copy of what entry entries[b] was, as beam search needs."""
        with calling("reorder", self.device):
            self._memory.change(self._native.reorder, per_entry("entries", entries))

    @eager_only()
    def read(self) -> tuple[npt.NDArray[np.float32], npt.NDArray[np.float32]]:
        """k and v as float32 [B, Hkv, capacity, ...], slot by slot, with zeros in empty slots."""
        with calling("KVCache", self.device) as call:
            k, v = (np.empty((*self._sizes[:3], size), np.float32) for size in self._sizes[3:])
            self._memory.use(self._native.read, call.view(k), call.view(v))
            return k, v
