"""Makes transformers' masks, and keeps each on the device with its summary for a whole pass."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.utils.weak import WeakIdKeyDictionary
from transformers.masking_utils import eager_mask, sdpa_mask
from transformers.utils.import_utils import is_tracing

from . import _host
from ._device import Device
from ._operations import summarize_mask
from ._tensor import Tensor
from ._transformers_causal import CausalMask

# For each configuration, whether its model takes SDPA's masks. A copy of a model is not checked
# again, so it goes by the class, which takes them only if every model seen with it does.
_takes_sdpa_masks = WeakIdKeyDictionary()
_class_takes_sdpa_masks: dict[type, bool] = {}
_shared_masks = WeakIdKeyDictionary()


def choose_masks(config: object, takes_sdpa_masks: bool) -> None:
    _takes_sdpa_masks[config] = takes_sdpa_masks
    so_far = _class_takes_sdpa_masks.get(type(config), True)
    _class_takes_sdpa_masks[type(config)] = so_far and takes_sdpa_masks


def boolean_mask(
    batch_size: int, q_length: int, kv_length: int, **kwargs: Any
) -> torch.Tensor | None:
    """SDPA's, but None only where every query sees every key, as it is for eager attention."""
    make = partial(sdpa_mask, batch_size, q_length, kv_length, **kwargs)
    if q_length == 1 or not kwargs.get("allow_is_causal_skip", True):
        return make()
    if q_length != kv_length:
        return make(allow_is_causal_skip=False)
    mask = make(allow_is_bidirectional_skip=False)
    return CausalMask(batch_size, q_length) if mask is None else mask


def make_mask(*args: Any, config: object = None, **kwargs: Any) -> torch.Tensor | None:
    """A boolean mask if the model is known to take one. Else eager's, which is additive."""
    takes_sdpa_masks = _class_takes_sdpa_masks.get(type(config), False)
    if config is not None and not torch.compiler.is_compiling():
        takes_sdpa_masks = _takes_sdpa_masks.get(config, takes_sdpa_masks)
    return (boolean_mask if takes_sdpa_masks else eager_mask)(*args, **kwargs)


def visible_pairs(mask: torch.Tensor) -> torch.Tensor:
    if mask.dtype == torch.bool:
        return mask
    return ~(mask <= torch.finfo(mask.dtype).min)  # A NaN hides nothing.


def fully_masked_rows(mask: torch.Tensor) -> torch.Tensor:
    """[..., S, 1]: the queries whose scores all drown in the mask, in eager attention."""
    if mask.dtype == torch.bool:
        return ~mask.amax(dim=-1, keepdim=True)
    return mask.amax(dim=-1, keepdim=True) == torch.finfo(mask.dtype).min


def _bits_of(mask: torch.Tensor) -> _host.Array:
    array = _host.as_array("attention_mask", mask)
    return array.view(f"u{array.itemsize}")


class SharedMask:
    """A mask on the device with its summary, as options of `attention`."""

    def __init__(self, mask: torch.Tensor, device: Device) -> None:
        self._bits, self._device = _bits_of(mask).copy(), device
        on_device = Tensor(mask, device)
        self.options = {"mask": on_device, "mask_summary": summarize_mask(on_device)}
        rows = fully_masked_rows(mask)
        self.fully_masked_rows = rows if rows.any() else None

    def holds_for(self, mask: torch.Tensor, device: Device) -> bool:
        # Version counters miss edits through NumPy or `.data`, and inference mode has none.
        return device is self._device and np.array_equal(self._bits, _bits_of(mask))


def is_traced(mask: torch.Tensor) -> bool:
    return is_tracing(mask) or get_proxy_mode() is not None


def can_share(mask: torch.Tensor, q_length: int, kv_length: int) -> bool:
    """A trace has to work for other masks, and a mask for each head belongs to one layer."""
    if is_traced(mask):
        return False
    return bool(mask.shape[1:] == (1, q_length, kv_length) and mask.numel() and mask.itemsize <= 4)


def shared_mask(mask: torch.Tensor, device: Device) -> SharedMask:
    """The layers of a forward pass get the same one, until the mask changes."""
    shared: SharedMask | None = _shared_masks.get(mask)
    if shared is None or not shared.holds_for(mask, device):
        shared = _shared_masks[mask] = SharedMask(mask, device)
    return shared
