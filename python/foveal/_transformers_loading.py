"""Checks each model that asks for Foveal, as it loads.

transformers has no hook for that, so this wraps the two ways in which a model gets its attention:
its constructor, which `from_pretrained` and `from_config` call, and `set_attn_implementation`.
"""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any
from weakref import WeakSet

from transformers import PreTrainedConfig, PreTrainedModel

from ._transformers_rules import NAME, Part, check, parts_of, refusal

_is_constructing = ContextVar("is_constructing", default=False)
_checked_constructors: WeakSet[Callable[..., None]] = WeakSet()


def declared_configs(config: PreTrainedConfig) -> Iterator[PreTrainedConfig]:
    yield config
    for key in config.sub_configs:
        if isinstance(part := getattr(config, key, None), PreTrainedConfig):
            yield from declared_configs(part)


def asks_for_foveal(*arguments: object) -> bool:
    return any(
        config._attn_implementation == NAME
        for argument in arguments
        if isinstance(argument, PreTrainedConfig)
        for config in declared_configs(argument)
    )


def checked_constructor(construct: Callable[..., None]) -> Callable[..., None]:
    @wraps(construct)
    def construct_and_check(model: PreTrainedModel, *args: Any, **kwargs: Any) -> None:
        # A sub-model, such as a convolutional backbone, is judged with the whole.
        if _is_constructing.get() or not asks_for_foveal(*args, *kwargs.values()):
            return construct(model, *args, **kwargs)
        token = _is_constructing.set(True)
        try:
            construct(model, *args, **kwargs)
        except KeyError as error:
            if error.args != (NAME,):
                raise
            reason = "it picks an attention layer from a table of its own, which lacks Foveal"
            raise refusal(model, reason) from error
        finally:
            _is_constructing.reset(token)
        check(model)

    _checked_constructors.add(construct_and_check)
    return construct_and_check


def new_model(model_class: type[PreTrainedModel], *args: Any, **kwargs: Any) -> PreTrainedModel:
    """Runs before any constructor, so it reaches classes that are defined later, too."""
    if (
        asks_for_foveal(*args, *kwargs.values())
        and model_class.__init__ not in _checked_constructors
    ):
        model_class.__init__ = checked_constructor(model_class.__init__)
    return super(PreTrainedModel, model_class).__new__(model_class)


def spread(model: PreTrainedModel, parts: list[Part], request: object) -> None:
    """transformers misses copies of a configuration, such as those of T5's two stacks."""
    declared = list(declared_configs(model.config))
    by_class = {type(config): config._attn_implementation for config in declared}
    for part in parts:
        config = part.config
        if isinstance(request, str):
            wanted = request
        elif any(config is other for other in declared):
            continue
        else:
            wanted = by_class.get(type(config), config._attn_implementation)
        if NAME in (wanted, config._attn_implementation) and part.callers:
            config._attn_implementation_internal = wanted


def names_foveal(request: object) -> bool:
    return (
        any(map(names_foveal, request.values())) if isinstance(request, dict) else request == NAME
    )


def checked_setter(set_attention: Callable[..., None]) -> Callable[..., None]:
    @wraps(set_attention)
    def set_and_check(
        model: PreTrainedModel, attn_implementation: object, *args: Any, **kwargs: Any
    ) -> None:
        parts = parts_of(model)
        configs = [*declared_configs(model.config), *(part.config for part in parts)]
        before = [config._attn_implementation for config in configs]
        set_attention(model, attn_implementation, *args, **kwargs)
        if NAME in before or names_foveal(attn_implementation):
            spread(model, parts, attn_implementation)
        if not names_foveal(attn_implementation):
            return
        try:
            check(model)
        except ValueError:
            for config, attention in zip(configs, before, strict=True):
                config._attn_implementation_internal = attention
            raise

    return set_and_check


@cache
def check_models_as_they_load() -> None:
    PreTrainedModel.__new__ = staticmethod(new_model)
    PreTrainedModel.set_attn_implementation = checked_setter(
        PreTrainedModel.set_attn_implementation
    )
