"""The operators in torch.ops.foveal: one for each function, all with the same schema.

Each has an overload `mutating`, for the calls that write to an argument. It cannot return those, or
a list. So both return three tensors, and an empty one of over four axes is a placeholder: for no
result, or for the argument that the function writes and returns.

TorchScript would take that overload for the pure one, and drop the call. So it gets an operator of
another name, which is declared to have effects.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from .. import _handles, _host
from .._dispatch import OPERATORS, Entry
from .._errors import UnsupportedError
from .._tensor import Tensor
from . import autograd, shapes
from .autograd import LIBRARY
from .encoding import Encoder, decode

_RESULTS = 3
_LISTS = ("r", "w", "i", "f")
_NO_RESULT_RANK = 5  # One more stands for the first of `Entry.writes`, and so on.
_SCHEMA = (
    "(str call, Tensor[] reads, Tensor{}[] writes, SymInt[] integers, float[] floats)"
    " -> (Tensor, Tensor, Tensor)"
)

# Calls on memory that PyTorch does not know all write to this, so a compiler keeps them in order.
with torch.inference_mode(False), torch.utils._python_dispatch._disable_current_modes():
    _ORDER = torch.zeros(1, dtype=torch.int32, device="cpu")


def call(entry: Entry, encoder: Encoder, arguments: Mapping[str, Any]) -> list[Any]:
    is_compiling = torch.compiler.is_dynamo_compiling()
    writes = encoder.writes
    if encoder.uses_handles and is_compiling and not torch.compiler.is_exporting():
        writes = [*writes, _ORDER]
    elif encoder.written_memory:
        if is_compiling or torch.compiler.is_exporting() or _is_functionalized():
            raise UnsupportedError(
                f"foveal.{entry.name} cannot be exported: it writes to a foveal.Tensor, but the "
                "graph can only write to torch tensors"
            )
        writes = [*writes, torch.empty(1, dtype=torch.int32, device="cpu")]
    overloads = getattr(torch.ops.foveal, entry.operator_name)
    overload = overloads.mutating if writes else overloads.default
    if writes and not is_compiling and torch._C._is_tracing():
        overload = getattr(torch.ops.foveal, entry.operator_name + "_effectful").default
    returned = overload(encoder.text, encoder.reads, writes, encoder.integers, encoder.floats)
    if is_compiling and returned[-1].requires_grad:
        for memory in encoder.written_memory:
            memory.history = returned[-1]
    return [
        tensor
        if tensor.dim() < _NO_RESULT_RANK
        else arguments[entry.writes[tensor.dim() - _NO_RESULT_RANK - 1]]
        for tensor in returned
        if tensor.dim() != _NO_RESULT_RANK
    ]


def _is_functionalized() -> bool:
    mode = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FUNCTIONAL)
    return mode is not None or torch._C._are_functorch_transforms_active()


def _returned(
    names: Sequence[str], arguments: Mapping[str, Any], result: Any, own: Any
) -> tuple[torch.Tensor, ...]:
    """`own` makes any other result a dense torch tensor that shares no argument's memory."""
    written = [arguments.get(name) for name in names]
    results = [*result] if isinstance(result, tuple) else [result]
    returned = []
    for value in results + [None] * (_RESULTS - len(results)):
        places = [place for place, given in enumerate([None, *written]) if given is value]
        if places:
            shape = (0,) * (_NO_RESULT_RANK + places[0])
            returned.append(torch.empty(shape, dtype=torch.float32, device="cpu"))
        else:
            returned.append(own(value))
    return tuple(returned)


def _view(handle: torch.Tensor, _dtype: str, *layout: Any) -> Tensor:
    return Tensor._of(_handles.look_up(int(handle)), *layout)


_BY_HANDLE: dict[str, Callable[..., Any]] = {
    "Device": lambda handle: _handles.look_up(int(handle)),
    "Tensor": _view,
}


def _run(entry: Entry, text: str, *lists: Sequence[Any]) -> tuple[torch.Tensor, ...]:
    arguments = decode(text, dict(zip(_LISTS, lists, strict=True)), _BY_HANDLE)
    written = arguments.pop("_written")
    if [*entry.written(arguments)] != written:
        raise ValueError(
            f"{entry.name}: whether {entry.writes[0]} has room to be updated in place has changed "
            "since the call was traced; give its sizes as ints, which a tracer can see"
        )
    result = entry.function(**arguments)
    for tensor in lists[1]:
        torch.autograd.graph.increment_version(tensor)
    storages = {tensor.untyped_storage().data_ptr() for tensor in lists[0]}

    def own(value: Any) -> torch.Tensor:
        if not isinstance(value, torch.Tensor):
            return _host.to_torch(np.array(value, order="C"))
        shares_memory = value.untyped_storage().data_ptr() in storages
        return value.clone(memory_format=torch.contiguous_format) if shares_memory else value

    return _returned(written, arguments, result, own)


def _run_on_shapes(entry: Entry, text: str, *lists: Sequence[Any]) -> tuple[torch.Tensor, ...]:
    stand_ins = [[*map(shapes.stand_in, tensors)] for tensors in lists[:2]]
    arguments = decode(
        text, dict(zip(_LISTS, [*stand_ins, *lists[2:]], strict=True)), shapes.BY_HANDLE
    )
    written = arguments.pop("_written")
    result = entry.function(**{**arguments, "device": shapes.ShapeCall()})
    return _returned(written, arguments, result, shapes.empty_like)


def _track(entry: Entry, overload: Any, text: str, *lists: Sequence[Any]) -> Any:
    reads, writes = lists[:2]
    sources = autograd.sources_among(entry.name, [*reads, *writes])
    for tensor in writes:
        autograd.check_writable(entry.name, tensor, bool(sources))
    with torch._C._AutoDispatchBelowAutograd():
        returned = overload(text, *lists)
    autograd.link(writes, returned, sources)
    return returned


def _register(entry: Entry) -> None:
    for suffix, annotation in (("", ""), (".mutating", "(a!)"), ("_effectful", "")):
        name = entry.operator_name + suffix
        schema = name + _SCHEMA.format(annotation)
        if suffix == "_effectful":
            LIBRARY.define(schema, alias_analysis="CONSERVATIVE")
        else:
            LIBRARY.define(schema, tags=[torch.Tag.pt2_compliant_tag])
        packet, _, overload_name = name.partition(".")
        overload = getattr(getattr(torch.ops.foveal, packet), overload_name or "default")
        LIBRARY.impl(name, partial(_run, entry), "CompositeExplicitAutograd")
        torch.library.register_fake(overload, partial(_run_on_shapes, entry), lib=LIBRARY)
        LIBRARY.impl(name, partial(_track, entry, overload), "Autograd")


for _entry in OPERATORS:
    _register(_entry)
