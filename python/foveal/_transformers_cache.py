"""One layer of transformers' cache, with its keys and values on a device."""

import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import torch
from torch.utils._pytree import tree_map_only
from transformers.cache_utils import CacheLayerMixin

from ._device import Device
from ._kv_cache import KVCache

_READ_ONLY = "K and V in a foveal.transformers.Cache are read-only"
NO_PICKLE = (
    "cannot pickle a foveal.transformers.Cache, whose memory is on a device; "
    "pickle transformers.DynamicCache(cache), which is a copy on the host"
)


class DeviceRows(torch.Tensor):  # type: ignore[misc]
    """Stands for K or V on its way from the cache to the attention function.

    It has a shape and no memory. A model that computes with it gets a copy from the device.
    """

    cache: KVCache
    part: int  # 0 is K, and 1 is V.
    keys: range  # Of the cache.
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, cache: KVCache, part: int, keys: range, dtype: torch.dtype) -> "DeviceRows":
        options = cache._options
        channels = (options.head_dim, options.value_dim)[part]
        shape = (options.batch, options.kv_heads, len(keys), channels)
        stand_in: DeviceRows = torch.Tensor._make_wrapper_subclass(cls, shape, dtype=dtype)
        stand_in.cache, stand_in.part, stand_in.keys = cache, part, keys
        return stand_in

    def __repr__(self) -> str:
        return f"<{'KV'[self.part]} {list(self.shape)} in {self.cache!r}>"

    def goes_with(self, values: object) -> bool:
        """Whether this is K and that is V, both up to the last token of one cache."""
        if not isinstance(values, DeviceRows) or (self.part, values.part) != (0, 1):
            return False
        is_whole = self.keys.stop == self.cache.lengths[0]
        return self.cache is values.cache and self.keys == values.keys and bool(is_whole)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.on_host().__reduce_ex__(protocol)

    def __deepcopy__(self, _memo: dict[int, Any]) -> torch.Tensor:
        return self.on_host()

    def on_host(self) -> torch.Tensor:
        rows = self.cache.read()[self.part][:, :, self.keys.start : self.keys.stop]
        return torch.from_numpy(rows.copy()).to(self.dtype)

    @classmethod
    def __torch_dispatch__(cls, function: Any, _types: Any, args: Any, kwargs: Any = None) -> Any:
        if function._schema.is_mutable and isinstance(args[0], DeviceRows):
            raise NotImplementedError(_READ_ONLY)
        warnings.warn(
            "K or V was copied from Foveal's device, as something other than Foveal's attention "
            "read it",
            stacklevel=1,
        )
        args, kwargs = tree_map_only(DeviceRows, DeviceRows.on_host, (args, kwargs or {}))
        return function(*args, **kwargs)


class DeviceLayer(CacheLayerMixin):  # type: ignore[misc]
    """With a window, it drops the tokens behind that whenever it needs room."""

    is_croppable = True
    _cache: KVCache | None
    _length: int
    _dropped: int  # The tokens before the first that `_cache` holds.

    def __init__(self, device: Device, capacity: int, formats: tuple[str, str] | None) -> None:
        self._device, self._least_capacity, self._formats = device, capacity, formats
        self.sliding_window: int | None = None
        self.record_past = False
        self.reset()

    @property
    def is_sliding(self) -> bool:
        return self.sliding_window is not None

    @property
    def keys(self) -> DeviceRows | None:
        return self.rows_from(self._window_start(self._length))[0]

    @keys.setter
    def keys(self, _keys: object) -> None:
        raise NotImplementedError(_READ_ONLY)

    @property
    def values(self) -> DeviceRows | None:
        return self.rows_from(self._window_start(self._length))[1]

    @values.setter
    def values(self, _values: object) -> None:
        raise NotImplementedError(_READ_ONLY)

    def rows_from(self, start: int) -> tuple[DeviceRows | None, DeviceRows | None]:
        if self._cache is None:
            return None, None
        keys = range(start - self._dropped, self._length - self._dropped)
        k, v = (DeviceRows(self._cache, part, keys, self.dtype) for part in (0, 1))
        return k, v

    def all_rows(self) -> tuple[torch.Tensor | None, ...]:
        """With zeros for the dropped tokens, which no query sees."""
        kept = self.rows_from(self._dropped)
        if self._dropped == 0:
            return kept
        return tuple(torch.nn.functional.pad(rows, (0, 0, self._dropped, 0)) for rows in kept)

    def lazy_initialization(self, key_states: torch.Tensor, value_states: torch.Tensor) -> None:
        self.dtype, self.device = key_states.dtype, key_states.device
        batch, heads, _, head_dim = key_states.shape
        self._cache = KVCache(
            batch,
            heads,
            self._least_capacity,
            head_dim,
            dtype=self._formats or self.dtype,
            value_dim=value_states.shape[3],
            device=self._device,
        )
        self.is_initialized = True

    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, *_args: Any, **_kwargs: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        if not self.is_initialized:
            self.lazy_initialization(key_states, value_states)
        tokens = key_states.shape[2]
        self._with_room_for(tokens).append(key_states, value_states)
        start, self._length = self._window_start(self._length), self._length + tokens
        return self.rows_from(start)

    def activate_past_recording(self) -> None:
        """Keeps what a crop could bring back into the window, until the next one."""
        if not self.record_past:
            self.record_past, self._last_crop = True, self._length

    def get_seq_length(self) -> int:
        return self._length

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        start = self._window_start(self._length)
        return self._length - start + query_length, start

    def get_max_length(self) -> int:
        return self.sliding_window or -1

    def crop(self, tokens_to_remove: int) -> None:
        """As in transformers, a positive number is the length to keep."""
        length = len(range(self._length)[: tokens_to_remove or None])
        if length != 0 and self._window_start(length) < self._dropped:
            raise ValueError(
                f"cropping to {length} tokens needs some that the window has left behind; "
                "call the cache's activate_past_recording() before adding tokens to take back"
            )
        self._length = self._last_crop = length
        self._dropped = min(self._dropped, length)
        if self._cache is not None:
            self._cache.truncate(length - self._dropped)

    def reset(self) -> None:
        self._cache, self.is_initialized = None, False
        self._length = self._dropped = self._last_crop = 0

    def reorder_cache(self, beam_idx: torch.Tensor) -> None:
        self.batch_select_indices(beam_idx)

    def batch_select_indices(self, indices: torch.Tensor) -> None:
        if self.is_initialized:
            self._pick(torch.tensor(self._sequences())[indices].tolist())

    def batch_repeat_interleave(self, repeats: int) -> None:
        self._pick(np.repeat(self._sequences(), repeats).tolist())

    def __copy__(self) -> "DeviceLayer":
        """Appends write in place, so two layers must never share their memory."""
        twin: DeviceLayer = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        twin._pick(self._sequences())
        return twin

    def __deepcopy__(self, _memo: dict[int, Any]) -> "DeviceLayer":
        return self.__copy__()

    def __reduce__(self) -> NoReturn:
        raise TypeError(NO_PICKLE)

    def _sequences(self) -> list[int]:
        return [] if self._cache is None else list(range(len(self._cache.lengths)))

    def _window_start(self, length: int) -> int:
        """The first token that the query after so many can see."""
        return max(length - self.sliding_window + 1, 0) if self.sliding_window else 0

    def _pick(self, entries: Sequence[int]) -> None:
        """Into new memory, on the device, where sequence b is what sequence entries[b] was."""
        if self._cache is not None:
            self._cache = self._cache.copy(entries)

    def _with_room_for(self, tokens: int) -> KVCache:
        assert self._cache is not None
        oldest_length = self._last_crop if self.record_past else self._length
        first = max(self._window_start(oldest_length), self._dropped)
        kept = self._length - first
        capacity = max(self._least_capacity, 2 * kept, kept + tokens)
        is_full = self._length - self._dropped + tokens > self._cache.capacity
        # The second is the room that a long prompt took.
        if is_full or (first > self._dropped and self._cache.capacity > 2 * capacity):
            self._cache = self._cache.copy(first_key=first - self._dropped, capacity=capacity)
            self._dropped = first
        return self._cache
