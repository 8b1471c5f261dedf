"""A KV cache that keeps its own memory and lengths."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

from . import _device, _native, _scalars
from ._append import RENAMED, RmsNorm, Rotary, native_norm, native_rotary, new_rows
from ._cache_arguments import on_host, per_sequence, truncated_lengths
from ._call import calling
from ._dispatch import eager_only
from ._errors import NoDeviceError
from ._formats import as_dtype, formats_of
from ._options import QueryOptions, check_names, describe
from ._stateful import State, Stateful, all_or_nothing

if TYPE_CHECKING:
    from typing_extensions import Unpack


class KVCache(Stateful):
    """The keys and values of one layer, on a device.

    `dtype` is a format such as "float16", "int8" or "q4_0", or a pair of them for K and V.
    `value_dim` is V's head size, if it is not `head_dim`. A `window` makes the cache a ring, which
    never fills up: attention is then causal with that window, and a step has at most
    capacity - window + 1 tokens.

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
        dtype: npt.DTypeLike | tuple[npt.DTypeLike, npt.DTypeLike] = "float16",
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
            options = _native.KVCacheOptions()
            for name, size in sizes.items():
                setattr(options, name, _scalars.integer(name, size, 1))
            options.dtype, options.value_dtype = (known.dtype for known in formats_of(dtype))
            options.window = 0 if window is None else _scalars.integer("window", window, 1)
            self._adopt(_native.KVCache(call.device._native, options), call.device)

    def _adopt(self, native: _native.KVCache, device: _device.Device) -> "KVCache":
        self._native, self._device, self._memory = native, device, State()
        self._options = native.options()  # Only its capacity ever changes.
        return self

    @classmethod
    @eager_only()
    def load(
        cls, path: str | bytes | os.PathLike[Any], device: _device.Device | str | None = None
    ) -> "KVCache":
        """What `save` wrote, on any device."""
        with calling("load", device) as call:
            native = _native.KVCache.load(call.device._native, _encoded(path))
            return object.__new__(cls)._adopt(native, call.device)

    @property
    def device(self) -> _device.Device:
        return self._device

    @property
    def dtype(self) -> np.dtype[Any] | str | tuple[np.dtype[Any] | str, np.dtype[Any] | str]:
        """A pair only if K and V differ. Formats that NumPy lacks go by their names."""
        keys, values = self._options.dtype, self._options.value_dtype
        return as_dtype(keys) if keys == values else (as_dtype(keys), as_dtype(values))

    @property
    def capacity(self) -> int:
        with self._memory.looking():
            return int(self._native.options().capacity)

    @property
    @eager_only()
    def lengths(self) -> npt.NDArray[np.int32]:
        """A copy of the number of keys that each sequence has had."""
        with self._memory.looking():
            return np.array(self._native.lengths(), np.int32)

    def __repr__(self) -> str:
        options = self._options
        sizes = [options.batch, options.kv_heads, self.capacity, options.head_dim]
        return f"<foveal.KVCache {self.dtype} {sizes} on {self.device.info.name}>"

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

        `new_lengths` [B] gives the real rows of each sequence. With `q_starts` the rows are
        packed, as in `attention`.
        """
        with calling("append", self.device, renamed=RENAMED) as call:
            if isinstance(rotary, Rotary):
                rotary = replace(rotary, positions=on_host(rotary.positions))
            step = new_rows(call, k, v, norm, rotary)
            call.describe_batch(step, None, on_host(new_lengths), on_host(q_starts))
            self._memory.change(self._native.append, step, undo=self._roll_back())

    @eager_only(writes=["out"])
    def attend(
        self,
        q: Any,
        *,
        norm: RmsNorm | None = None,
        rotary: Rotary | None = None,
        first_key: int = 0,
        **options: "Unpack[QueryOptions]",
    ) -> Any:
        """Attention of q [B, H, S, D], after its norm and rotary, over the keys so far.

        The options are those of `attention`, less `kv_lengths`, `kv_starts`, `slots` and `device`.
        For the queries of the step just appended, `q_lengths` defaults to its `new_lengths`. With
        `first_key`, the keys before it are left out, and masks, ranges, indices and query offsets
        count from there.
        """
        check_names("KVCache.attend", options, QueryOptions.__optional_keys__)
        is_two_sided = isinstance(options.get("window"), tuple | list)
        if self._options.window and not is_two_sided and not options.get("causal", True):
            raise ValueError("attention: causal is False, but a cache with a window is causal")
        for name in ("q_lengths", "q_starts"):
            if name in options:
                options[name] = on_host(options[name])
        with calling("attention", self.device) as call:
            queries = call.rows("q", q, options.get("q_starts") is not None)
            attend, result = describe(call, options, q, queries, self._options.value_dim)
            self._memory.use(
                self._native.attend_from,
                _scalars.integer("first_key", first_key),
                attend,
                native_norm(call, norm),
                native_rotary(call, rotary),
            )
            return result

    @all_or_nothing()
    def truncate(self, lengths: Any) -> None:
        """Rolls back to shorter lengths: one for each sequence, or one for all."""
        with calling("truncate", self.device):
            kept = truncated_lengths(lengths, self._options.batch)
            self._memory.change(self._native.truncate, kept)
            if not any(kept):
                self._memory.history = None

    @all_or_nothing()
    def reorder(self, entries: Any) -> None:
        """Sequence b becomes a copy of what sequence entries[b] was, as beam search needs."""
        with calling("reorder", self.device):
            self._memory.change(self._native.reorder, per_sequence("entries", entries))

    @eager_only()
    def read(self) -> tuple[npt.NDArray[np.float32], npt.NDArray[np.float32]]:
        """k and v as float32 [B, Hkv, capacity, ...], slot by slot, with zeros in empty slots."""
        options = self._options
        with calling("KVCache", self.device) as call, self._memory.looking():
            slots = (options.batch, options.kv_heads, self.capacity)
            k, v = (
                np.empty((*slots, size), np.float32)
                for size in (options.head_dim, options.value_dim)
            )
            self._memory.use(self._native.read, call.view(k), call.view(v))
            return k, v

    @all_or_nothing()
    def grow(self, capacity: int) -> None:
        """Moves the keys to new memory with at least as many slots."""
        with calling("grow", self.device):
            self._memory.change(self._native.grow, _scalars.integer("capacity", capacity, 1))

    @eager_only()
    def copy(
        self, entries: Any = None, *, first_key: int = 0, capacity: int | None = None
    ) -> "KVCache":
        """A new cache, whose sequence b has the keys of sequence entries[b] from `first_key` on."""
        with calling("copy", self.device):
            picked = [] if entries is None else per_sequence("entries", entries)
            if entries is not None and not picked:
                raise ValueError("entries is empty")
            slots = 0 if capacity is None else _scalars.integer("capacity", capacity, 1)
            native = self._memory.use(
                self._native.copy, picked, _scalars.integer("first_key", first_key), slots
            )
        twin = object.__new__(type(self))._adopt(native, self.device)
        twin._memory.history = self._memory.history
        return twin

    @eager_only()
    def save(self, path: str | bytes | os.PathLike[Any]) -> None:
        """Writes a safetensors file, whole or not at all, with the keys in their own format."""
        with calling("save", self.device):
            self._memory.use(self._native.save, _encoded(path))

    def __copy__(self) -> "KVCache":
        return self.copy()

    def __deepcopy__(self, _memo: dict[int, object]) -> "KVCache":
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return self._unpickle, (self._memory.use(self._native.serialize), self.device.info.name)

    @classmethod
    def _unpickle(cls, contents: bytes, device_name: str) -> "KVCache":
        """Pickles name this method and hold its arguments, so both have to stay."""
        try:
            device = _device.resolve(device_name)
        except NoDeviceError:
            device = _device.resolve(None)
        return object.__new__(cls)._adopt(
            _native.KVCache.deserialize(device._native, contents), device
        )


def _encoded(path: str | bytes | os.PathLike[Any]) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError(f"the path {path!r} has a null character")
    return encoded
