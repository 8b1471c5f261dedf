"""How to describe a cache that the caller holds. docs/reference/caches.md explains the kinds."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from . import _host, _native
from ._call import Call
from ._formats import format_of


@dataclass(frozen=True, eq=False)
class Int8:
    """Stands for k or v: int8 `codes`, and float16 `scales` with one for each 64 channels."""

    codes: Any
    scales: Any


@dataclass(frozen=True, eq=False)
class Quantized:
    """Stands for k or v: uint8 `data` [..., row bytes] in a `format` such as "q8_0".

    "float8_e4m3fn" may have a `scale`: one number, or one for each KV head.
    """

    data: Any
    format: str
    scale: Any = None


@dataclass(frozen=True, eq=False)
class Paged:
    """The cache is a pool [pages, Hkv, page_size, D], whose pages `table` [B, max_pages] lists."""

    table: Any


@dataclass(frozen=True)
class Ring:
    """Position j is in slot j mod capacity. It needs a window and `kv_lengths`."""


class Cached(NamedTuple):
    """K or V, as the library takes it."""

    rows: _native.View
    scales: _native.View
    channels: int


_NO_SCALES = _native.View()


def _as_scale(name: str, array: _host.Array) -> _host.Array:
    return np.asarray(_host.as_floats(name, array), np.float32)


def read_cached(
    call: Call, name: str, cached: object, *, is_packed: bool = False, is_written: bool = False
) -> Cached:
    data = cached.codes if isinstance(cached, Int8) else cached
    if isinstance(cached, Quantized):
        data = cached.data
    if is_written:
        call.check_writable(name, data)
    if data is cached:
        rows = call.rows(name, data, is_packed)
        return Cached(call.view(rows), _NO_SCALES, rows.shape[-1])
    scales_name = f"{name[0]}_scales"
    if isinstance(cached, Int8):
        rows = call.rows(name, data, is_packed)
        scales = (call.given_output if is_written else call.required)(scales_name, cached.scales)
        return Cached(call.view(rows), scales, rows.shape[-1])

    assert isinstance(cached, Quantized)
    known = format_of(cached.format, f"{name}.format")
    is_fp8 = known.name == _host.FLOAT8.name
    if known.block_channels == 1 and not is_fp8:
        advice = "a foveal.Int8" if known.name == "int8" else "the tensor itself"
        raise ValueError(f"{name}.format is {known.name}, for which Foveal takes {advice}")
    if cached.scale is not None and not is_fp8:
        raise ValueError(f"{name} has a scale, but {known.name} has its scales in its blocks")
    rows = call.rows(name, data, is_packed, _host.BYTES)
    if rows.dtype != _host.BYTES and not (is_fp8 and rows.dtype == _host.FLOAT8):
        raise ValueError(f"{name}.data is {rows.dtype}, but must be uint8")
    scales = call.optional(scales_name, cached.scale, _as_scale)
    channels = rows.shape[-1] // known.block_bytes * known.block_channels
    return Cached(call.view(rows, known.dtype), scales, channels)


def describe_slots(
    call: Call, operation: _native.Attend | _native.Append | _native.CacheView, slots: object
) -> None:
    if isinstance(slots, Paged):
        operation.page_table = call.required("page_table", slots.table, _host.as_integers)
    elif isinstance(slots, Ring):
        operation.ring = True
    elif slots is not None:
        raise ValueError(f"slots is {slots!r}, but must be a foveal.Paged or a foveal.Ring")
