"""How to describe a cache that the caller holds. docs/caches.md explains the kinds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import _host, _native
from ._call import Call


@dataclass(frozen=True, eq=False)
class Int8:
    """Stands for k or v: int8 `codes`, and float16 `scales` with one for each 64 channels."""

    codes: Any
    scales: Any


@dataclass(frozen=True, eq=False)
class Paged:
    """The cache is a pool [pages, Hkv, page_size, D], whose pages `table` [B, max_pages] lists."""

    table: Any


@dataclass(frozen=True)
class Ring:
    """Position j is in slot j mod capacity. It needs a window and `kv_lengths`."""


def rows_of(cached: object) -> object:
    return cached.codes if isinstance(cached, Int8) else cached


def scales_of(
    name: str, cached: object, view: Callable[[str, object], _native.View]
) -> _native.View:
    return view(name, cached.scales) if isinstance(cached, Int8) else _native.View()


def describe_slots(call: Call, operation: "_native._WithCache", slots: object) -> None:
    if isinstance(slots, Paged):
        operation.page_table = call.required("page_table", slots.table, _host.as_integers)
    elif isinstance(slots, Ring):
        operation.ring = True
    elif slots is not None:
        raise ValueError(f"slots is {slots!r}, but must be a foveal.Paged or a foveal.Ring")
