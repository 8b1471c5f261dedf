"""One layer of transformers' cache, with its keys and values on a device."""

import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import torch
from torch.utils._pytree import tree_map_only
from transformers.cache_utils import CacheLayerMixin

from . import _host
from ._append import append
from ._device import Device
from ._tensor import Tensor

_READ_ONLY = "K and V in a foveal.transformers.Cache are read-only"
NO_PICKLE = (
    "cannot pickle a foveal.transformers.Cache, whose memory is on a device; "
    "pickle transformers.DynamicCache(cache), which is a copy on the host"
)


class DeviceRows(torch.Tensor):  # type: ignore[misc]
    """Stands for K or V on its way from the cache to the attention function.

    It has a shape and no memory. A model that computes with it gets a copy from the device.
    """

    rows: Tensor
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, rows: Tensor, dtype: torch.dtype) -> "DeviceRows":
        stand_in: DeviceRows = torch.Tensor._make_wrapper_subclass(cls, rows.shape, dtype=dtype)
        stand_in.rows = rows
        return stand_in

    def __repr__(self) -> str:
        return repr(self.rows)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.on_host().__reduce_ex__(protocol)

    def __deepcopy__(self, _memo: dict[int, Any]) -> torch.Tensor:
        return self.on_host()

    def on_host(self) -> torch.Tensor:
        return _host.to_torch(self.rows.numpy()).to(self.dtype)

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
    """With a window, it shows the tokens that transformers' layer would, but keeps them all."""

    is_croppable = True
    _stores: list[Tensor]  # K and V, as [B, Hkv, capacity, D].

    def __init__(self, device: Device, capacity: int, dtype: np.dtype[Any] | None) -> None:
        self._device, self._capacity, self._stored_dtype = device, capacity, dtype
        self.sliding_window: int | None = None
        self.reset()

    @property
    def is_sliding(self) -> bool:
        return self.sliding_window is not None

    @property
    def keys(self) -> DeviceRows | None:
        return self.rows_from(self._window_start())[0]

    @keys.setter
    def keys(self, _keys: object) -> None:
        raise NotImplementedError(_READ_ONLY)

    @property
    def values(self) -> DeviceRows | None:
        return self.rows_from(self._window_start())[1]

    @values.setter
    def values(self, _values: object) -> None:
        raise NotImplementedError(_READ_ONLY)

    def rows_from(self, start: int) -> tuple[DeviceRows | None, DeviceRows | None]:
        if not self._stores:
            return None, None
        k, v = (DeviceRows(store[:, :, start : self._length], self.dtype) for store in self._stores)
        return k, v

    def lazy_initialization(self, key_states: torch.Tensor, value_states: torch.Tensor) -> None:
        self.dtype, self.device = key_states.dtype, key_states.device
        dtype = self._stored_dtype or _host.as_array("key_states", key_states).dtype
        self._stores = [
            Tensor.empty((*new.shape[:2], self._capacity, new.shape[3]), dtype, self._device)
            for new in (key_states, value_states)
        ]
        self._length, self.is_initialized = 0, True

    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, *_args: Any, **_kwargs: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        if not self.is_initialized:
            self.lazy_initialization(key_states, value_states)
        length = self._length + key_states.shape[2]
        if length > self._capacity:
            self._move(self._entries(), max(length, 2 * self._capacity))
        k_room, v_room = (store[:, :, self._length : length] for store in self._stores)
        append(key_states, value_states, k_room, v_room)
        start, self._length = self._window_start(), length
        return self.rows_from(start)

    def get_seq_length(self) -> int:
        return self._length

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        start = self._window_start()
        return self._length - start + query_length, start

    def get_max_length(self) -> int:
        return self.sliding_window or -1

    def crop(self, tokens_to_remove: int) -> None:
        """As in transformers, a positive number is the length to keep."""
        self._length = len(range(self._length)[: tokens_to_remove or None])

    def reset(self) -> None:
        self._stores = []
        self._length, self.is_initialized = 0, False

    def reorder_cache(self, beam_idx: torch.Tensor) -> None:
        self.batch_select_indices(beam_idx)

    def batch_select_indices(self, indices: torch.Tensor) -> None:
        if self.is_initialized:
            self._move(torch.tensor(self._entries())[indices].tolist(), self._capacity)

    def batch_repeat_interleave(self, repeats: int) -> None:
        self._move(np.repeat(self._entries(), repeats).tolist(), self._capacity)

    def __copy__(self) -> "DeviceLayer":
        """Appends write in place, so two layers must never share their memory."""
        twin: DeviceLayer = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        twin._move(self._entries(), self._capacity)
        return twin

    def __deepcopy__(self, _memo: dict[int, Any]) -> "DeviceLayer":
        return self.__copy__()

    def __reduce__(self) -> NoReturn:
        raise TypeError(NO_PICKLE)

    def _entries(self) -> list[int]:
        return list(range(self._stores[0].shape[0])) if self._stores else []

    def _window_start(self) -> int:
        """The first token that the next query can see."""
        return max(self._length - self.sliding_window + 1, 0) if self.sliding_window else 0

    def _move(self, entries: Sequence[int], capacity: int) -> None:
        """Into new memory, on the device, where entry b is what entry entries[b] was."""
        moved = [
            Tensor.empty(
                (len(entries), old.shape[1], capacity, old.shape[3]), old.dtype, old.device
            )
            for old in self._stores
        ]
        for place, entry in enumerate(entries):
            k, v = (store[entry : entry + 1, :, : self._length] for store in self._stores)
            append(k, v, moved[0][place : place + 1], moved[1][place : place + 1])
        self._stores, self._capacity = moved, capacity
