"""Turns transformers' masks into options of `attention`, which lets kernels skip hidden keys."""

from dataclasses import dataclass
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
from ._tensor import Tensor
from ._transformers_causal import CausalMask

# For each configuration, whether its model takes SDPA's masks. A copy of a model is not checked
# again, so it goes by the class, which takes them only if every model seen with it does.
_takes_sdpa_masks = WeakIdKeyDictionary()
_class_takes_sdpa_masks: dict[type, bool] = {}
_reductions = WeakIdKeyDictionary()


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


@dataclass(frozen=True)
class Band:
    """Query i sees no key after i + offset, and at most `width` keys up to that one."""

    offset: int
    width: int

    def pair_count(self, q_length: int, kv_length: int) -> int:
        ends = torch.arange(q_length) + self.offset + 1
        return int((ends.clamp(0, kv_length) - (ends - self.width).clamp(0, kv_length)).sum())


def band_around(mask: torch.Tensor) -> Band:
    """The narrowest that holds all that a boolean mask [B, H, S, L] keeps."""
    kept = mask.any(dim=(0, 1)).to(torch.uint8)
    queries = kept.amax(dim=1).nonzero()[:, 0]
    if len(queries) == 0:
        return Band(0, 1)
    first = kept.argmax(dim=1)[queries] - queries
    last = kept.shape[1] - 1 - kept.flip(1).argmax(dim=1)[queries] - queries
    offset = int(last.max())
    return Band(offset, offset - int(first.min()) + 1)


def _bits_of(mask: torch.Tensor) -> _host.Array:
    array = _host.as_array("attention_mask", mask)
    return array.view(f"u{array.itemsize}")


class Reduction:
    """A mask [B, 1, S, L] as a band, and as a tensor on the device if the band is not all."""

    def __init__(self, mask: torch.Tensor, device: Device) -> None:
        self._bits, self._device = _bits_of(mask).copy(), device
        visible = visible_pairs(mask)
        band = band_around(visible)
        batch, _, q_length, kv_length = mask.shape
        self.options: dict[str, Any] = {
            "causal": True,
            "query_offset": band.offset,
            "window": band.width,
        }
        pair_count = int(visible.count_nonzero())
        if mask.dtype != torch.bool and mask.numel() - mask.count_nonzero() != pair_count:
            self.options["mask"] = Tensor(mask, device)
        elif pair_count != batch * band.pair_count(q_length, kv_length):
            self.options["mask"] = Tensor(visible, device)
        rows = fully_masked_rows(mask)
        self.fully_masked_rows = rows if rows.any() else None

    def holds_for(self, mask: torch.Tensor, device: Device) -> bool:
        # Version counters miss edits through NumPy or `.data`, and inference mode has none.
        return device is self._device and np.array_equal(self._bits, _bits_of(mask))


def is_traced(mask: torch.Tensor) -> bool:
    return is_tracing(mask) or get_proxy_mode() is not None


def can_reduce(mask: torch.Tensor, q_length: int, kv_length: int) -> bool:
    """A trace has to work for other masks, and a mask for each head belongs to one layer."""
    if is_traced(mask):
        return False
    return bool(mask.shape[1:] == (1, q_length, kv_length) and mask.numel() and mask.itemsize <= 4)


def reduction_of(mask: torch.Tensor, device: Device) -> Reduction:
    """The layers of a forward pass share a mask, so they share this, until the mask changes."""
    reduction: Reduction | None = _reductions.get(mask)
    if reduction is None or not reduction.holds_for(mask, device):
        reduction = _reductions[mask] = Reduction(mask, device)
    return reduction
