"""Foveal has no gradients, so whatever it computes has to raise when autograd reaches it."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from .._dispatch import Entry
from .encoding import tensors_in

NO_GRADIENTS = "Foveal has no backward pass or other gradients; train with another attention"

LIBRARY = torch.library.Library("foveal", "DEF")


# An operator, so that torch.compile can trace a backward pass that is never run.
def _raise(*_arguments: object) -> None:
    raise NotImplementedError(NO_GRADIENTS)


LIBRARY.define("no_backward(Tensor gradient, SymInt[] shape, ScalarType dtype) -> Tensor")
LIBRARY.impl("no_backward", _raise, "CompositeExplicitAutograd")
torch.library.register_fake(
    "foveal::no_backward",
    lambda like, shape, dtype: like.new_empty(shape, dtype=dtype),
    lib=LIBRARY,
)


class NoBackward(torch.autograd.Function):  # type: ignore[misc]
    """Makes a tensor depend on others. One that is new comes in a list, and is not an input."""

    @staticmethod
    def forward(context: Any, target: Any, *sources: torch.Tensor) -> torch.Tensor:
        context.inputs = [
            (given.shape, given.dtype) if isinstance(given, torch.Tensor) else None
            for given in (target, *sources)
        ]
        if isinstance(target, list):
            return target[0]
        context.mark_dirty(target)
        return target

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return tuple(
            torch.ops.foveal.no_backward(gradient, *form) if is_needed else None
            for form, is_needed in zip(context.inputs, context.needs_input_grad, strict=True)
        )


def sources_among(name: str, tensors: Sequence[Any]) -> list[torch.Tensor]:
    """The torch tensors through which a gradient would have to flow."""
    if forward_ad._current_level >= 0 and any(
        isinstance(tensor, torch.Tensor) and forward_ad.unpack_dual(tensor).tangent is not None
        for tensor in tensors
    ):
        raise NotImplementedError(f"{name}: {NO_GRADIENTS}")
    if not torch.is_grad_enabled():
        return []
    found = [t if isinstance(t, torch.Tensor) else t._memory.history for t in tensors]
    return [tensor for tensor in found if tensor is not None and tensor.requires_grad]


def check_writable(name: str, tensor: torch.Tensor, is_tracked: bool) -> None:
    """PyTorch's rules for an in-place operation, before anything is written."""
    problem = ""
    if tensor.is_inference() and not torch.is_inference_mode_enabled():
        problem = "an inference tensor outside inference mode"
    elif is_tracked and tensor.is_floating_point():
        base = tensor._base if tensor._is_view() else tensor
        if any(leaf.requires_grad and leaf.is_leaf for leaf in (tensor, base)):
            problem = "a leaf that requires grad, or a view of one"
        elif base is not tensor and (
            torch._C._autograd._get_creation_meta(tensor) != torch._C._autograd.CreationMeta.DEFAULT
        ):
            problem = (
                "a view that autograd cannot follow, such as one from unbind or split, while an "
                "input requires grad; use torch.no_grad()"
            )
    if problem:
        raise RuntimeError(f"{name}: an in-place operation cannot write to {problem}")


def link(written: Sequence[Any], new: Sequence[Any], sources: Sequence[torch.Tensor]) -> None:
    """Makes what a call has written and made depend on its sources."""
    if not sources:
        return
    # Through one tensor, as a source may be among those written, and change its history.
    history = NoBackward.apply([sources[0].new_empty(0)], *sources)
    for tensor in (*written, *new):
        if not isinstance(tensor, torch.Tensor):
            earlier = tensor._memory.history
            both = [history] if earlier is None else [history, earlier]
            tensor._memory.history = NoBackward.apply([history.new_empty(0)], *both)
        elif tensor.is_floating_point():
            NoBackward.apply(tensor if _is_among(tensor, written) else [tensor], history)


def _is_among(value: object, others: Sequence[object]) -> bool:
    return any(value is other for other in others)


def run(entry: Entry, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Calls a function on real values."""
    tensors = tensors_in([*args[0 if entry.reads_self else 1 :], *kwargs.values()])
    if not tensors:
        return entry.function(*args, **kwargs)
    sources = sources_among(entry.name, tensors)
    if not sources and not entry.may_write(args, kwargs):
        return entry.function(*args, **kwargs)
    arguments = entry.by_name(args, kwargs)
    outputs = [arguments.get(name) for name in entry.written(arguments)]
    changed = [tensor for tensor in tensors_in(outputs) if isinstance(tensor, torch.Tensor)]
    for tensor in changed:
        check_writable(entry.name, tensor, bool(sources))
    try:
        result = entry.function(*args, **kwargs)
    except ValueError:
        changed = []  # A bad argument leaves them untouched.
        raise
    finally:
        for tensor in changed:
            torch.autograd.graph.increment_version(tensor)
    if sources:
        # A result that is an argument, or a view that PyTorch made of one, has its own history.
        new = [
            tensor
            for tensor in tensors_in([result])
            if not _is_among(tensor, tensors) and not _is_view_of(tensor, tensors)
        ]
        link(tensors_in(outputs, with_constants=False), new, sources)
    return result


def _is_view_of(tensor: object, others: Sequence[object]) -> bool:
    bases = [getattr(other, "_base", None) for other in others]
    base = getattr(tensor, "_base", None)
    return base is not None and _is_among(base, [*others, *bases])
