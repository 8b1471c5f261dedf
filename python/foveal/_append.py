"""`append` and `norm_rotary`. docs/reference/caches.md defines what they compute."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from . import _host, _native, _scalars
from ._cache_kinds import Paged, Ring, describe_slots, read_cached
from ._call import Call, calling
from ._device import Device
from ._dispatch import operator
from ._tensor import Tensor

RENAMED = {"q_lengths": "new_lengths", "k_norm": "norm"}


@dataclass(frozen=True, eq=False)
class RmsNorm:
    """x * weight / sqrt(mean(x^2) + eps) over each head, with a weight [D]."""

    weight: Any
    eps: float = 1e-6


@dataclass(frozen=True, eq=False)
class Rotary:
    """Rotates the first R channels of each head in pairs, by tables [positions, R / 2].

    The pairs are (i, i + R / 2), or (2i, 2i + 1) if `interleaved`. `positions` [B, S] picks each
    token's row of the tables; by default that is its place in the cache.

    For images, `positions` is [3, B, S], with a time, a height and a width. `sections` says how
    many pairs rotate by each, like `mrope_section` in transformers. They lie one after another, or
    take turns if `interleaved_sections`.
    """

    cos: Any
    sin: Any
    interleaved: bool = False
    positions: Any = None
    sections: Sequence[int] | None = None
    interleaved_sections: bool = False


def native_norm(call: Call, norm: object, name: str = "norm") -> _native.RmsNorm:
    native = call.new(_native.RmsNorm)
    if isinstance(norm, RmsNorm):
        native.weight = call.required(f"{name}.weight", norm.weight, _host.as_floats)
        native.eps = _scalars.nonzero_float32(f"{name}.eps", norm.eps)
    elif norm is not None:
        raise ValueError(f"{name} is a {type(norm).__name__}, but must be a foveal.RmsNorm")
    return native


def _describe_sections(call: Call, rotary: Rotary, native: _native.Rotary) -> None:
    if not isinstance(rotary.sections, tuple | list) or len(rotary.sections) != 3:
        raise ValueError(f"rotary.sections is {rotary.sections!r}, but must be three numbers")
    counts = [_scalars.integer("rotary.sections", count, 0, 2**31) for count in rotary.sections]
    _, native.height_pairs, native.width_pairs = counts
    native.interleaved_axes = _scalars.flag(
        "rotary.interleaved_sections", rotary.interleaved_sections
    )
    table = rotary.cos if isinstance(rotary.cos, Tensor) else call.numbers("rotary.cos", rotary.cos)
    if not native.interleaved_axes and len(table.shape) == 2 and sum(counts) != table.shape[1]:
        raise ValueError(
            f"rotary.sections has {sum(counts)} pairs, but the tables have {table.shape[1]}"
        )


def native_rotary(call: Call, rotary: object) -> _native.Rotary:
    native = call.new(_native.Rotary)
    if isinstance(rotary, Rotary):
        native.cos = call.table("rotary.cos", rotary.cos)
        native.sin = call.table("rotary.sin", rotary.sin)
        native.positions = call.optional("rotary.positions", rotary.positions, _host.as_integers)
        native.interleaved = _scalars.flag("rotary.interleaved", rotary.interleaved)
        if rotary.sections is not None or rotary.interleaved_sections:
            _describe_sections(call, rotary, native)
    elif rotary is not None:
        raise ValueError(f"rotary is a {type(rotary).__name__}, but must be a foveal.Rotary")
    return native


def new_rows(call: Call, k: object, v: object, norm: object, rotary: object) -> _native.Append:
    step = call.new(_native.Append)
    step.k = call.required("k", k)
    step.v = call.optional("v", v)
    step.k_norm, step.rotary = native_norm(call, norm), native_rotary(call, rotary)
    return step


@operator(writes=["k_cache", "v_cache"])
def append(
    k: Any,
    v: Any,
    k_cache: Any,
    v_cache: Any,
    *,
    kv_lengths: Any = None,
    new_lengths: Any = None,
    q_starts: Any = None,
    slots: Paged | Ring | None = None,
    norm: RmsNorm | None = None,
    rotary: Rotary | None = None,
    device: Device | str | None = None,
) -> None:
    """Writes new rows k [B, Hkv, S, D] and v [B, Hkv, S, Dv] into a cache that the caller holds.

    The caches are tensors [B, Hkv, capacity, ...] or quantised ones, and are changed in place. If V
    is a part of K, pass None for v and v_cache.

    Args:
        kv_lengths: [B]; the totals after this step. By default the cache starts empty.
        new_lengths: [B]; the real rows of each sequence.
        q_starts: [B + 1]; makes k and v packed, as in `attention`.
        slots: Makes the cache paged or a ring.
        norm: For k, before the rotary.
        rotary: For k.
    """
    arguments = (k, v, k_cache, v_cache, kv_lengths, new_lengths, q_starts, slots, norm, rotary)
    with calling("append", device, arguments, RENAMED) as call:
        step = new_rows(call, k, v, norm, rotary)
        step.k_cache, step.k_scales, _ = read_cached(call, "k_cache", k_cache, is_written=True)
        if v_cache is not None:
            step.v_cache, step.v_scales, _ = read_cached(call, "v_cache", v_cache, is_written=True)
        describe_slots(call, step, slots)
        call.describe_batch(step, kv_lengths, new_lengths, q_starts)
        call.target.submit(step)


@operator(writes=["out"])
def norm_rotary(
    x: Any,
    *,
    norm: RmsNorm | None = None,
    rotary: Rotary | None = None,
    kv_lengths: Any = None,
    q_lengths: Any = None,
    q_starts: Any = None,
    out: Any = None,
    device: Device | str | None = None,
) -> Any:
    """The norm, then the rotary, of x [B, H, S, D]. `out` may be x itself.

    Token s sits at position kv_lengths - q_lengths + s, or at s without `kv_lengths`.
    """
    arguments = (x, out, norm, rotary, kv_lengths, q_lengths, q_starts)
    with calling("norm_rotary", device, arguments) as call:
        rows = call.read("x", x)
        step = call.new(_native.NormRotary)
        step.x = call.view(rows)
        step.norm, step.rotary = native_norm(call, norm), native_rotary(call, rotary)
        call.describe_batch(step, kv_lengths, q_lengths, q_starts)
        if out is None:
            fill = None if q_starts is None else 0
            out, step.out = call.new_output(x, rows.shape, rows.dtype, fill)
        else:
            step.out = call.given_output("out", out)
        call.target.submit(step)
        return out
