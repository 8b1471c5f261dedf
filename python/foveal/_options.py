"""The keywords of `attention` and `KVCache.attend`.

Each is declared once, with its type, its way into the native call and its words for `help`. A call
spends time only on those that it is given.
"""

import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, TypedDict, get_args, get_type_hints

import numpy as np

from . import _host, _native, _scalars
from ._blocks import BlockLayout, native_blocks
from ._cache_kinds import Paged, Ring, describe_slots
from ._call import Call
from ._dispatch import Function
from ._tensor import Tensor


@dataclass(frozen=True)
class Tuning:
    """Overrides of the planner, for tests and measurements."""

    kernel: _native.Kernel = _native.Kernel.AUTO
    key_splits: int = 0
    tunables: str = ""  # "name=value,...", with names that may change between releases.


Setter = Callable[[Call, _native.Attend, str, Any], None]


class Option(NamedTuple):
    set: Setter | None  # None for those that shape the result.
    meaning: str
    default: bool | None = None


def _tensor(convert: _host.Conversion | None, meaning: str) -> Option:
    def set_tensor(call: Call, attend: _native.Attend, name: str, value: object) -> None:
        setattr(attend, name, call.required(name, value, convert))

    return Option(set_tensor, meaning)


def _floats(meaning: str) -> Option:
    return _tensor(_host.as_floats, meaning)


def _integers(meaning: str) -> Option:
    return _tensor(_host.as_integers, meaning)


def _scalar(check: Callable[[str, Any], object], meaning: str) -> Option:
    def set_scalar(_call: Call, attend: _native.Attend, name: str, value: object) -> None:
        setattr(attend, name, check(name, value))

    return Option(set_scalar, meaning)


def _flag(meaning: str) -> Option:
    return _scalar(_scalars.flag, meaning)._replace(default=False)


def _count(name: str, value: object) -> int:
    return _scalars.integer(name, value, 1)


def _set_window(_call: Call, attend: _native.Attend, name: str, window: Any) -> None:
    if not isinstance(window, tuple | list):
        attend.window = _count(name, window)
    elif len(window) == 2:
        attend.set_two_sided_window(*(_scalars.integer(name, side) for side in window))
    else:
        raise ValueError(f"{name} is {window!r}, but must be a number or (left, right)")


def _align(call: Call, attend: _native.Attend, name: str, offset: object) -> None:
    if type(offset) is not int and (isinstance(offset, Tensor) or call.numbers(name, offset).shape):
        attend.align_to(0, call.required(name, offset, _host.as_integers))
    else:
        attend.align_to(_scalars.integer(name, offset), _native.View())


def _set_blocks(call: Call, attend: _native.Attend, _name: str, blocks: object) -> None:
    attend.blocks = native_blocks(call, blocks)


def _set_slots(call: Call, attend: _native.Attend, _name: str, slots: object) -> None:
    describe_slots(call, attend, slots)


def _force(_call: Call, attend: _native.Attend, _name: str, tuning: object) -> None:
    if not isinstance(tuning, Tuning):
        raise ValueError(f"tuning is {tuning!r}, but must be a foveal.Tuning")
    key_splits = _scalars.integer("tuning.key_splits", tuning.key_splits, 0, 2**32 - 1)
    if not isinstance(tuning.tunables, str) or not tuning.tunables.isprintable():
        raise ValueError(f"tuning.tunables is {tuning.tunables!r}, but must be like 'teams=4'")
    attend.force(_native.Kernel(tuning.kernel), key_splits, tuning.tunables)


class QueryOptions(TypedDict, total=False):
    """Those that hold for any cache."""

    scale: Annotated[
        float | None, _scalar(_scalars.nonzero_float32, "Of the scores; 1 / sqrt(D) by default.")
    ]
    causal: Annotated[bool, _flag("Hides the keys after each query.")]
    query_offset: Annotated[
        Any,
        Option(
            _align,
            "The position of the first query, as one number or one for each sequence. By default "
            "the last query sits at the last key; 0 gives PyTorch's `is_causal`.",
        ),
    ]
    window: Annotated[
        int | Sequence[int] | None,
        Option(
            _set_window,
            "The number of keys that a query sees, its own included, which needs `causal`. Or "
            "(left, right): a query at position p sees the keys from p - left to p + right, and -1 "
            "is no limit.",
        ),
    ]
    key_ranges: Annotated[
        Any, _integers("[B or 1, S, 2]; each query sees only the keys from its begin to its end.")
    ]
    softcap: Annotated[
        float | None,
        _scalar(
            _scalars.float32_or_off, "Turns a score x into softcap * tanh(x / softcap); 0 is off."
        ),
    ]
    mask: Annotated[
        Any,
        _tensor(
            _host.as_mask,
            "Boolean (true keeps a key) or additive; broadcasts to [B, H, S, L]. Its batch and "
            "heads may be any divisors of B and H, and then repeat.",
        ),
    ]
    mask_factors: Annotated[Any, _floats("[H]; multiplies an additive mask.")]
    mask_summary: Annotated[
        Any, _tensor(None, "What `summarize_mask` gave for this mask, or else the call makes one.")
    ]
    max_visible_keys: Annotated[
        int | None,
        _scalar(
            _count,
            "A promise that the mask shows no query more keys, which makes a sparse one faster. A "
            "broken promise is a ValueError.",
        ),
    ]
    adds_lowest_mask_value: Annotated[
        bool, _flag("Only -inf hides a key, as in PyTorch. By default the lowest float does too.")
    ]
    alibi_slopes: Annotated[Any, _floats("[H]; subtracts slope * distance from each score.")]
    sinks: Annotated[Any, _floats("[H]; a score that joins the softmax and has no value.")]
    gate: Annotated[Any, _floats("[B, H, S, Dv]; the result is multiplied by its sigmoid.")]
    kv_lengths: Annotated[Any, _integers("[B]; the real keys of each sequence.")]
    q_lengths: Annotated[
        Any, _integers("[B]; the real queries of each sequence. The others give zeros.")
    ]
    q_starts: Annotated[
        Any,
        _integers(
            "[B + 1]; sequence b has the tokens from q_starts[b] up to q_starts[b + 1]. Then q, "
            "the gate, the mask and the results start with [tokens, H] in place of [B, H, S]."
        ),
    ]
    blocks: Annotated[
        BlockLayout | None,
        Option(_set_blocks, "Hides the blocks of keys that it does not list, at no cost."),
    ]
    indices: Annotated[
        Any, _integers("[B, 1 or Hkv, S, K]; the only keys that each query sees, padded with -1.")
    ]
    return_lse: Annotated[
        bool, Option(None, "Return a pair, with the log-sum-exp, float32 [B, H, S], second.", False)
    ]
    batch_invariant: Annotated[
        bool, _flag("A sequence's bits do not depend on the other sequences, or on padding.")
    ]
    round_cache_to_f16: Annotated[
        bool, _flag("Lets a cache of float32, or of ggml's blocks, be rounded for speed.")
    ]
    tuning: Annotated[Tuning | None, Option(_force, "Overrides the planner.")]
    out: Annotated[Any, Option(None, "[B, H, S, Dv]; receives the result.")]


class Options(QueryOptions, total=False):
    """With those that describe the caller's own cache."""

    kv_starts: Annotated[
        Any, _integers("[B + 1]; like q_starts, for keys. k and v are then [tokens, Hkv, ...].")
    ]
    slots: Annotated[Paged | Ring | None, Option(_set_slots, "Makes k and v paged or a ring.")]


_DECLARED = get_type_hints(Options, include_extras=True)
_OPTIONS: dict[str, Option] = {name: get_args(hint)[1] for name, hint in _DECLARED.items()}


def check_names(caller: str, options: Mapping[str, Any], allowed: frozenset[str]) -> None:
    if not allowed.issuperset(options):
        raise TypeError(f"{caller} has no option {min(options.keys() - allowed)!r}")


def describe(
    call: Call,
    options: Mapping[str, Any],
    q: object,
    queries: Tensor | _host.Array,
    value_dim: int,
) -> tuple[_native.Attend, Any]:
    """Returns the call, still without K and V, and its result, which is of q's kind."""
    attend = call.new(_native.Attend)
    attend.q = call.view(queries)
    for name, value in options.items():
        set_option, _, default = _OPTIONS[name]
        if value is not default and set_option is not None:
            set_option(call, attend, name, value)

    rows, out = queries.shape[:-1], options.get("out")
    is_packed = len(rows) == 2
    if out is None:
        fill = 0 if is_packed else None
        out, attend.out = call.new_output(q, (*rows, value_dim), queries.dtype, fill)
    else:
        attend.out = call.given_output("out", out)
    if "return_lse" not in options or not _scalars.flag("return_lse", options["return_lse"]):
        return attend, out
    lse, attend.lse = call.new_output(out, rows, np.float32, -np.inf if is_packed else None)
    return attend, (out, lse)


def showing_options(function: Function) -> Function:
    """Spells out its `**options` in the signature, and at the end of the docstring."""
    signature = inspect.signature(function)
    *parameters, _ = signature.parameters.values()
    lines = [inspect.getdoc(function) or ""]
    for name, (_, meaning, default) in _OPTIONS.items():
        keyword = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
        parameters.append(keyword.replace(annotation=get_args(_DECLARED[name])[0]))
        lines += textwrap.wrap(
            f"{name}: {meaning}", 96, initial_indent=" " * 4, subsequent_indent=" " * 8
        )
    function.__doc__ = "\n".join(lines)
    function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return function
