"""Foveal's calls as PyTorch sees them. docs/guides/pytorch.md is the manual.

An eager call skips PyTorch's dispatcher, which would double the time of a short one, and keeps
autograd's books itself. A call that is being traced goes through an operator. torch.compile reads
the code of this module and of `encoding`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from .._dispatch import Entry
from .._errors import UnsupportedError
from .._tensor import Tensor
from . import autograd, operators
from .encoding import Encoder, tensors_in

is_compiling = torch.compiler.is_dynamo_compiling

_MODES = torch._C._TorchDispatchModeKey
_PRE_DISPATCH = torch._C.DispatchKey.PreDispatch


def _is_watched() -> bool:
    return bool(
        torch._C._len_torch_dispatch_stack()
        or torch._C._is_tracing()
        or torch._C._are_functorch_transforms_active()
        or torch._C._dispatch_tls_is_dispatch_key_included(_PRE_DISPATCH)
    )


def _is_traced() -> bool:
    """Other watchers, such as a counter of operations, let a call run on real values."""
    return bool(
        torch._C._is_tracing()
        or torch._C._dispatch_tls_is_dispatch_key_included(_PRE_DISPATCH)
        or any(
            torch._C._get_dispatch_mode(key) is not None
            for key in (_MODES.PROXY, _MODES.FAKE, _MODES.FUNCTIONAL)
        )
    )


def break_graph(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    # Only now, as it imports the compiler, which takes seconds.
    from .graph_break import call_that_foveal_cannot_record

    return call_that_foveal_cannot_record(function, args, kwargs)


def call_eagerly(entry: Entry, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if is_compiling():
        return break_graph(call_eagerly, (entry, args, kwargs), {})
    if _is_watched():
        tensors = tensors_in([*args, *kwargs.values()])
        _refuse_transforms(entry, tensors)
        if _is_traced() and (tensors or not entry.is_pure):
            _refuse(entry, "a graph cannot hold its state; call it outside the traced function")
    return autograd.run(entry, args, kwargs)


def call_operator(entry: Entry, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if not is_compiling() and not _is_watched():
        return autograd.run(entry, args, kwargs)
    arguments = entry.by_name(args, kwargs)
    if len(arguments) != len(args) + len(kwargs):
        return entry.function(*args, **kwargs)  # For Python's own TypeError.
    if not is_compiling() and not _needs_operator(entry, arguments):
        return autograd.run(entry, args, kwargs)

    obstacle = _obstacle_in_results(entry, arguments)
    # torch.jit.trace runs on real values.
    hides_values = is_compiling() or not torch._C._is_tracing()
    encoder = Encoder(arguments, entry.written(arguments, hides_values))
    obstacle = obstacle or encoder.obstacle
    if obstacle and is_compiling():
        return break_graph(autograd.run, (entry, args, kwargs), {})
    if obstacle:
        _refuse(entry, obstacle)
    results = operators.call(entry, encoder, arguments)
    if isinstance(_model_of_results(entry, arguments), np.ndarray):
        results = [r.detach().numpy() if isinstance(r, torch.Tensor) else r for r in results]
    return tuple(results) if len(results) > 1 else results[0] if results else None


def _needs_operator(entry: Entry, arguments: Mapping[str, Any]) -> bool:
    tensors = tensors_in(arguments.values())
    _refuse_transforms(entry, tensors)
    if _is_traced() or any(map(_is_transformed, tensors)):
        # Otherwise the result is a constant.
        return bool(tensors) or any(arguments.get(name) is not None for name in entry.writes)
    # Such a watcher is shown the calls that are the same either way.
    return (
        entry.when is None
        and isinstance(_model_of_results(entry, arguments), torch.Tensor)
        and all(type(tensor) in (torch.Tensor, torch.nn.Parameter) for tensor in tensors)
        and not Encoder(arguments, ()).obstacle
    )


def _model_of_results(entry: Entry, arguments: Mapping[str, Any]) -> object:
    """The argument whose kind new tensors take."""
    model = arguments.get("out")
    if model is None:
        model = arguments.get(entry.positional[0])
    return model[0] if isinstance(model, list | tuple) and len(model) > 0 else model


def _obstacle_in_results(entry: Entry, arguments: Mapping[str, Any]) -> str:
    model = _model_of_results(entry, arguments)
    returns_more = any(value for name, value in arguments.items() if name.startswith("return_"))
    if not entry.has_result or (arguments.get("out") is not None and not returns_more):
        return ""
    if isinstance(model, torch.Tensor) or (is_compiling() and isinstance(model, np.ndarray)):
        return ""
    kind = "a foveal.Tensor" if isinstance(model, Tensor) else "a NumPy array"
    return f"its result would be {kind}; pass {entry.positional[0]} and out as torch tensors"


def _is_transformed(tensor: object) -> bool:
    return isinstance(tensor, torch.Tensor) and torch._C._functorch.is_functorch_wrapped_tensor(
        tensor
    )


def _refuse_transforms(entry: Entry, tensors: Sequence[object]) -> None:
    for tensor in filter(_is_transformed, tensors):
        if torch._C._functorch.is_batchedtensor(tensor):
            raise UnsupportedError(f"{entry.name}: vmap is not supported; use the batch axis")
        if torch._C._functorch.is_gradtrackingtensor(tensor):
            raise NotImplementedError(f"{entry.name}: {autograd.NO_GRADIENTS}")


def _refuse(entry: Entry, reason: str) -> None:
    raise UnsupportedError(f"foveal.{entry.name} cannot be traced: {reason}")
