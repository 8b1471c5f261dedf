"""One layer of transformers' cache, with its keys and values on a device."""

import copy
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map_only
from transformers.cache_utils import CacheLayerMixin

from . import _host
from ._append import append
from ._device import Device
from ._tensor import Tensor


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

    def on_host(self) -> torch.Tensor:
        return _host.to_torch(self.rows.numpy()).to(self.dtype)

    @classmethod
    def __torch_dispatch__(cls, function: Any, _types: Any, args: Any, kwargs: Any = None) -> Any:
        if function._schema.is_mutable and isinstance(args[0], DeviceRows):
            raise NotImplementedError("K and V in a foveal.transformers.Cache are read-only")
        warnings.warn(
            "K or V was copied from Foveal's device, as something other than Foveal's attention "
            "read it",
            stacklevel=1,
        )
        args, kwargs = tree_map_only(DeviceRows, DeviceRows.on_host, (args, kwargs or {}))
        return function(*args, **kwargs)


class DeviceLayer(CacheLayerMixin):  # type: ignore[misc]
    """Keeps every token, also in a layer with a window, which then shows in the mask alone."""

    is_croppable = True
    is_sliding = False
    keys: DeviceRows | None
    values: DeviceRows | None

    def __init__(self, device: Device, capacity: int, dtype: np.dtype[Any] | None) -> None:
        super().__init__()
        self._device, self._capacity, self._stored_dtype = device, capacity, dtype
        self._stores: list[Tensor] = []  # K and V, as [B, Hkv, capacity, D].
        self._length = 0

    def lazy_initialization(self, key_states: torch.Tensor, value_states: torch.Tensor) -> None:
        self.dtype, self.device = key_states.dtype, key_states.device
        dtype = self._stored_dtype or _host.as_array("key_states", key_states).dtype
        self._stores = [
            Tensor.empty((*new.shape[:2], self._capacity, new.shape[3]), dtype, self._device)
            for new in (key_states, value_states)
        ]
        self.is_initialized = True
        self._set_length(0)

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
        self._set_length(length)
        return self.keys, self.values

    def get_seq_length(self) -> int:
        return self._length

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        return self._length + query_length, 0

    def get_max_length(self) -> int:
        return -1

    def crop(self, tokens_to_remove: int) -> None:
        """As in transformers, a positive number is the length to keep."""
        self._set_length(len(range(self._length)[: tokens_to_remove or None]))

    def reset(self) -> None:
        self._stores, self._length, self.is_initialized = [], 0, False
        self.keys = self.values = None

    def reorder_cache(self, beam_idx: torch.Tensor) -> None:
        self.batch_select_indices(beam_idx)

    def batch_select_indices(self, indices: torch.Tensor) -> None:
        if self.is_initialized:
            self._move(torch.tensor(self._entries())[indices].tolist(), self._capacity)

    def batch_repeat_interleave(self, repeats: int) -> None:
        self._move(np.repeat(self._entries(), repeats).tolist(), self._capacity)

    def __deepcopy__(self, _memo: dict[int, Any]) -> "DeviceLayer":
        twin = copy.copy(self)
        twin._move(self._entries(), self._capacity)
        return twin

    def _entries(self) -> list[int]:
        return list(range(self._stores[0].shape[0])) if self._stores else []

    def _set_length(self, length: int) -> None:
        self._length = length
        if self._stores:
            self.keys, self.values = (
                DeviceRows(store[:, :, :length], self.dtype) for store in self._stores
            )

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
        self._set_length(self._length)
