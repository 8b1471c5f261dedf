"""Foveal as the attention of Hugging Face transformers. docs/transformers.md is the manual."""

from functools import partial
from typing import Any

import numpy.typing as npt
import transformers

from . import _device
from ._cache_arguments import cache_dtype
from ._scalars import integer
from ._transformers_attention import attention_forward
from ._transformers_cache import DeviceLayer
from ._transformers_masks import make_mask

__all__ = ["Cache", "register"]

_registered_device: _device.Device | str | None = None


def register(device: _device.Device | str | None = None) -> None:
    """Makes `attn_implementation="foveal"` run on `device`, by default the best one.

    A later call moves every model to its device.
    """
    global _registered_device
    _device.resolve(device)  # So that a bad name fails here, not in the middle of a model.
    _registered_device = device
    transformers.AttentionInterface.register("foveal", partial(attention_forward, device))
    # Without a mask function of the same name, transformers would drop the padding.
    transformers.AttentionMaskInterface.register("foveal", make_mask)


class Cache(transformers.DynamicCache):  # type: ignore[misc]
    """For `past_key_values`: keeps K and V on a device, so that a step sends only its new tokens.

    Args:
        capacity: The tokens to make room for at first. The room doubles when it runs out.
        dtype: Of the stored K and V: "float32", "float16" or "bfloat16". By default the model's.
        device: By default that of `register`. Attention over this cache runs there.
    """

    def __init__(
        self,
        *,
        capacity: int = 256,
        dtype: npt.DTypeLike | None = None,
        device: _device.Device | str | None = None,
    ) -> None:
        super().__init__()
        stored = None if dtype is None else cache_dtype(dtype)
        if stored == "int8":
            raise ValueError("dtype is int8, but this cache takes float32, float16 or bfloat16")
        self.layer_class_to_replicate: Any = partial(
            DeviceLayer,
            _device.resolve(_registered_device if device is None else device),
            integer("capacity", capacity, 1),
            stored,
        )
