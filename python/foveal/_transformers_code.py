"""What a module's class does, read from its compiled code, which a notebook's classes have too."""

import inspect
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch
import transformers
from transformers.utils import TransformersKwargs

# What models pass to every attention function, though it is for other layers or FlashAttention.
_BYSTANDERS = {*TransformersKwargs.__annotations__, "cache_position", "use_cache", "return_dict"}


@dataclass(frozen=True)
class Reading:
    """Of some functions, and of the functions of their own package that they call."""

    words: frozenset[str]
    """The globals, attributes and strings that they mention."""
    parameters: frozenset[str]
    uses_interface: bool
    """Whether they look an attention function up in an `AttentionInterface`."""
    eager_functions: tuple[FunctionType, ...]


def _words_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _words_in(constant)
        elif isinstance(constant, str):
            yield constant
        elif isinstance(constant, tuple):  # Such as the keywords of a call.
            yield from (item for item in constant if isinstance(item, str))


def _function_in(value: Any) -> FunctionType | None:
    if isinstance(value, staticmethod | classmethod):
        value = value.__func__
    if isinstance(value, FunctionType) and isinstance(inner := inspect.unwrap(value), FunctionType):
        return inner
    return None


def _referents(function: FunctionType, words: set[str]) -> list[Any]:
    found = [function.__globals__[word] for word in words & function.__globals__.keys()]
    found += inspect.getclosurevars(function).nonlocals.values() if function.__closure__ else ()
    spaces = [vars(value) for value in found if isinstance(value, ModuleType)]
    return found + [space[word] for space in spaces for word in words & space.keys()]


def _is_library(function: FunctionType) -> bool:
    """Helpers of PyTorch and transformers say nothing of a model. Those of other models do."""
    package, _, rest = (function.__module__ or "").partition(".")
    if package == "transformers":
        return not rest.startswith("models.")
    return package in ("torch", "numpy") or package in sys.stdlib_module_names


def _is_attention(function: FunctionType) -> bool:
    """Whether it has the signature of the interface: a module, q, k, v, a mask and keywords."""
    code = function.__code__
    names = code.co_varnames[: code.co_argcount]
    return len(names) >= 5 and names[1].startswith("q") and "mask" in names[4]


def _read(functions: list[FunctionType]) -> Reading:
    words: set[str] = set()
    parameters: set[str] = set()
    uses_interface = False
    reached = list(functions)
    for function in reached:
        code = function.__code__
        own_words = set(_words_in(code))
        words |= own_words
        parameters.update(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
        uses_interface |= not own_words.isdisjoint({"ALL_ATTENTION_FUNCTIONS", "get_interface"})
        for value in _referents(function, own_words):
            uses_interface |= value is transformers.AttentionInterface
            uses_interface |= isinstance(value, transformers.AttentionInterface)
            called = _function_in(value)
            if called is not None and called not in reached and not _is_library(called):
                reached.append(called)
    eager = tuple(function for function in reached[len(functions) :] if _is_attention(function))
    return Reading(frozenset(words), frozenset(parameters), uses_interface, eager)


def _methods_of(module_class: type) -> list[FunctionType]:
    """An overridden method counts only if the one that overrides it calls it."""
    methods, hidden = [], {"__init__"}
    for base in module_class.__mro__:
        if base in (transformers.PreTrainedModel, torch.nn.Module):
            break
        for name, value in vars(base).items():
            if name not in hidden and (method := _function_in(value)) is not None:
                methods.append(method)
                if name not in method.__code__.co_names:
                    hidden.add(name)
    return methods


@cache
def read_class(module_class: type) -> Reading:
    return _read(_methods_of(module_class))


@cache
def read_eager_attention(module_class: type) -> Reading | None:
    """The function that the class calls in Foveal's place, and that defines its right result."""
    functions = read_class(module_class).eager_functions
    return _read(list(functions)) if functions else None


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def unknown_keywords(module_class: type, names: tuple[str, ...]) -> tuple[str, ...]:
    """Those of `names`, which Foveal does not take, that could change the result."""
    if (eager := read_eager_attention(module_class)) is None:
        return tuple(name for name in names if name not in _BYSTANDERS and not _is_flag(name))
    return tuple(
        name
        for name in names
        if (name in eager.parameters or name in eager.words) and not _is_flag(name)
    )


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def follows_only_the_mask(module_class: type) -> bool:
    """Whether its eager attention ignores `is_causal`, so that nothing keeps that flag right."""
    eager = read_eager_attention(module_class)
    return eager is not None and "is_causal" not in eager.words | eager.parameters


def _is_flag(name: str) -> bool:
    return name.startswith("output_")
