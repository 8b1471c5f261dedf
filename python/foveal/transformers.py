"""Foveal as the attention of transformers. docs/guides/transformers.md is the manual."""

import copy
import inspect
from collections.abc import Iterator
from functools import partial
from typing import Any, NoReturn

import numpy.typing as npt
import transformers
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from . import _device
from ._formats import formats_of
from ._scalars import integer
from ._transformers_attention import attention_forward
from ._transformers_cache import NO_PICKLE, DeviceLayer
from ._transformers_loading import check_models_as_they_load
from ._transformers_masks import make_mask
from ._transformers_paged import paged_attention_forward

__all__ = ["Cache", "register"]

_registered_device: _device.Device | str | None = None


def register(device: _device.Device | str | None = None) -> None:
    """Makes `attn_implementation="foveal"` run on `device`, by default the best one.

    A later call moves every model to its device. From the first one on, a model that asks for
    "foveal" and cannot run on it raises a ValueError when it loads.
    """
    global _registered_device
    _device.resolve(device)  # So that a bad name fails here, not in the middle of a model.
    _registered_device = device
    transformers.AttentionInterface.register("foveal", partial(attention_forward, device))
    transformers.AttentionInterface.register(
        "paged|foveal", partial(paged_attention_forward, device)
    )
    # Without a mask function of the same name, transformers would drop the padding.
    transformers.AttentionMaskInterface.register("foveal", make_mask)
    check_models_as_they_load()


class Cache(transformers.DynamicCache):  # type: ignore[misc]
    """For `past_key_values`: keeps K and V on a device, so that a step sends only its new tokens.

    Args:
        capacity: The tokens to make room for at first. The room doubles when it runs out.
        dtype: Of the stored K and V, as for `foveal.KVCache`. By default the model's.
        device: By default that of `register`. Attention over this cache runs there.
        config: Says which layers have a window or other state, as for `DynamicCache`. By default
            that of the first model to use the cache.
        offloading: Has to be false. Models that make a cache like the one they got pass it.
    """

    def __init__(
        self,
        *,
        capacity: int = 256,
        dtype: npt.DTypeLike | tuple[npt.DTypeLike, npt.DTypeLike] | None = None,
        device: _device.Device | str | None = None,
        config: transformers.PreTrainedConfig | None = None,
        offloading: bool = False,
    ) -> None:
        if offloading:
            raise ValueError("offloading is on, but this cache stays on its device")
        super().__init__()
        stored = None
        if dtype is not None:
            keys, values = formats_of(dtype)
            stored = keys.name, values.name
        self.layer_class_to_replicate: Any = partial(
            DeviceLayer,
            _device.resolve(_registered_device if device is None else device),
            integer("capacity", capacity, 1),
            stored,
        )
        self._given_config = config
        self._has_layer_types = self._records_past = False

    @property
    def layers(self) -> list[Any]:
        if not self._has_layer_types:
            config = self._given_config or self._config_of_caller()
            if config is not None:
                self._take_layer_types(config)
        return self._layers

    @layers.setter
    def layers(self, layers: list[Any]) -> None:
        self._layers = layers

    def activate_past_recording(self) -> None:
        self._records_past = True
        super().activate_past_recording()

    def reset(self) -> None:
        self._layers, self._has_layer_types = [], False

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        """All tokens, also those behind a window, since a cache made of these counts them."""
        for index, layer in enumerate(self.layers):
            if not isinstance(layer, DeviceLayer):
                raise TypeError(f"layer {index} of the cache holds other state than K and V")
            yield *layer.all_rows(), None

    def __copy__(self) -> "Cache":
        """Appends write in place, so two caches must never share their layers."""
        return copy.deepcopy(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Cache":
        twin: Cache = object.__new__(type(self))
        twin.__dict__.update(copy.deepcopy(vars(self), memo))
        return twin

    def __reduce__(self) -> NoReturn:
        raise TypeError(NO_PICKLE)

    def _config_of_caller(self) -> transformers.PreTrainedConfig | None:
        """transformers tells a cache nothing of the model, so this looks for it up the stack."""
        frame = inspect.currentframe()
        while frame := frame and frame.f_back:
            if not isinstance(model := frame.f_locals.get("self"), transformers.PreTrainedModel):
                continue
            for local in frame.f_locals.values():
                is_pair = isinstance(local, transformers.EncoderDecoderCache)
                if is_pair and local.cross_attention_cache is self:
                    self._has_layer_types = True  # Windows are for self-attention alone.
                    return None
                if (local.self_attention_cache if is_pair else local) is self:
                    return model.config
        return None

    def _take_layer_types(self, config: transformers.PreTrainedConfig) -> None:
        """Layers with other state than K and V stay transformers' own, on the host."""
        layers = list(transformers.DynamicCache(config=config).layers)
        for index, own in enumerate(layers):
            filled = self._layers[index] if index < len(self._layers) else None
            if type(own) in (DynamicLayer, DynamicSlidingWindowLayer):
                layers[index] = filled or self.layer_class_to_replicate()
                layers[index].sliding_window = getattr(own, "sliding_window", None)
            elif filled is not None and filled.is_initialized:
                raise ValueError(
                    f"layer {index} of the cache holds K and V, "
                    f"but {config.model_type} keeps a {type(own).__name__} there"
                )
        self._layers[: len(layers)] = layers
        self._has_layer_types = True
        if self._records_past:
            super().activate_past_recording()
