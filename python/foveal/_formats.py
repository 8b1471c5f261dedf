"""The formats of a cache, as the library lists them. docs/reference/formats.md describes them."""

from typing import Any

import numpy as np

from . import _native

FORMATS: dict[str, _native.Format] = {known.name: known for known in _native.FORMATS}


def format_of(dtype: Any, argument: str = "dtype") -> _native.Format:
    """From its name, or a dtype of NumPy or PyTorch."""
    try:
        name = np.dtype(dtype).name
    except (TypeError, ValueError):
        name = str(dtype).removeprefix("torch.")
    if name not in FORMATS:
        raise ValueError(f"{argument} is {dtype!r}, but must be one of {', '.join(FORMATS)}")
    return FORMATS[name]


def formats_of(dtype: Any) -> tuple[_native.Format, _native.Format]:
    """Those of K and V, from one for both or a pair."""
    if not isinstance(dtype, tuple | list):
        return format_of(dtype), format_of(dtype)
    if len(dtype) != 2:
        raise ValueError(f"dtype is {dtype!r}, but must be a format, or a pair for K and V")
    return format_of(dtype[0], "K's dtype"), format_of(dtype[1], "V's dtype")


def as_dtype(dtype: _native.DType) -> np.dtype[Any] | str:
    """NumPy's dtype if it has one, and else the format's name."""
    known = next(known for known in FORMATS.values() if known.dtype == dtype)
    return known.name if known.block_channels > 1 else np.dtype(known.name)
