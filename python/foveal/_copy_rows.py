"""`copy_rows`. docs/reference/caches.md defines what it does."""

from dataclasses import replace
from typing import Any

from . import _host, _native, _scalars
from ._cache_kinds import Paged, Quantized, Ring, describe_slots, read_cached
from ._call import Call, calling
from ._device import Device
from ._dispatch import operator

_RENAMED = {
    "source.k_scales": "k_scales",
    "source.v_scales": "v_scales",
    "source.k": "k_cache",
    "source.v": "v_cache",
    "destination.k": "k_out",
    "destination.v": "v_out",
}


def _view(
    call: Call, ending: str, k: object, v: object, slots: object, is_written: bool
) -> _native.CacheView:
    view = call.new(_native.CacheView)
    # A scale for a whole head stays where it is.
    k, v = (replace(x, scale=None) if isinstance(x, Quantized) else x for x in (k, v))
    view.k, view.k_scales, _ = read_cached(call, f"k_{ending}", k, is_written=is_written)
    if v is not None:
        view.v, view.v_scales, _ = read_cached(call, f"v_{ending}", v, is_written=is_written)
    describe_slots(call, view, slots)
    return view


@operator(writes=["k_cache", "v_cache", "k_out", "v_out"])
def copy_rows(
    k_cache: Any,
    v_cache: Any,
    moves: Any,
    *,
    rows: int = 1,
    slots: Paged | Ring | None = None,
    k_out: Any = None,
    v_out: Any = None,
    out_slots: Paged | Ring | None = None,
    device: Device | str | None = None,
) -> None:
    """Copies runs of `rows` rows, with all their heads, within a cache or to another.

    All rows are read before any is written. Their bytes stay as they are, in any format. Without
    `slots`, the pages of a pool count as sequences. v_cache may be None.

    Args:
        moves: [N, 4]; the source's sequence and position, then the destination's. A move that
            starts with -1 is padding.
        k_out: With `v_out` and `out_slots`, another cache of the same formats to copy to.
    """
    arguments = (k_cache, v_cache, moves, slots, k_out, v_out, out_slots)
    with calling("copy_rows", device, arguments, _RENAMED) as call:
        copy = call.new(_native.CopyRows)
        copy.source = _view(call, "cache", k_cache, v_cache, slots, is_written=k_out is None)
        if k_out is not None:
            copy.destination = _view(call, "out", k_out, v_out, out_slots, is_written=True)
        elif v_out is not None or out_slots is not None:
            raise ValueError("v_out and out_slots need k_out")
        copy.moves = call.required("moves", moves, _host.as_integers)
        copy.rows = _scalars.integer("rows", rows, 1)
        call.target.submit(copy)
