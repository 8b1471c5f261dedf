"""Fast attention on any GPU. docs/guides/python.md is the manual."""

import importlib
from types import ModuleType

from . import _dispatch, onnx
from ._append import RmsNorm, Rotary, append, norm_rotary
from ._blocks import BlockLayout
from ._cache_kinds import Int8, Paged, Quantized, Ring
from ._copy_rows import copy_rows
from ._device import Device, DeviceInfo, devices
from ._errors import DeviceLostError, Error, NoDeviceError, UnsupportedError
from ._graph import Graph, capture
from ._kv_cache import KVCache
from ._native import VERSION, Feature, Kernel
from ._operations import attention, merge, summarize_mask
from ._options import Tuning
from ._qwen import QwenSparseLayer
from ._selection import pool, score, select, top_k
from ._tensor import Tensor

__version__ = VERSION

_dispatch.connect_to_torch()

__all__ = [
    "BlockLayout",
    "Device",
    "DeviceInfo",
    "DeviceLostError",
    "Error",
    "Feature",
    "Graph",
    "Int8",
    "KVCache",
    "Kernel",
    "NoDeviceError",
    "Paged",
    "Quantized",
    "QwenSparseLayer",
    "Ring",
    "RmsNorm",
    "Rotary",
    "Tensor",
    "Tuning",
    "UnsupportedError",
    "append",
    "attention",
    "capture",
    "copy_rows",
    "devices",
    "merge",
    "norm_rotary",
    "onnx",
    "pool",
    "score",
    "select",
    "summarize_mask",
    "top_k",
]


def __getattr__(name: str) -> ModuleType:
    # These need their hosts, which are optional and slow to import.
    if name in ("onnxruntime", "torch", "transformers"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
