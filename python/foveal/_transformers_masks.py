"""Turns transformers' masks into options of `attention`, which lets kernels skip hidden keys."""

from dataclasses import dataclass
from typing import Any

import torch
from transformers.masking_utils import sdpa_mask

from ._device import Device
from ._tensor import Tensor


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


def make_mask(*args: Any, **kwargs: Any) -> torch.Tensor | None:
    """A boolean mask, or None where PyTorch's attention would need none."""
    mask = sdpa_mask(*args, **kwargs)
    if mask is not None:
        # Each forward pass makes its own, so what is learnt of it holds for all its layers.
        mask.foveal_options = {}
    return mask


def mask_options(mask: torch.Tensor, kv_length: int, device: Device) -> dict[str, Any]:
    known = getattr(mask, "foveal_options", None)
    if known is None or mask.shape[-1] != kv_length:
        return {"mask": mask[..., :kv_length]}
    if device not in known:
        band = band_around(mask)
        batch, heads, q_length, _ = mask.shape
        options = {"causal": True, "query_offset": band.offset, "window": band.width}
        is_whole = mask.count_nonzero() == batch * heads * band.pair_count(q_length, kv_length)
        known[device] = options if is_whole else {**options, "mask": Tensor(mask, device)}
    return dict(known[device])
