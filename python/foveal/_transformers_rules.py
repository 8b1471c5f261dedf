"""Whether a model can run on Foveal, and which masks it needs, judged by what its modules do."""

import logging
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from transformers import PreTrainedConfig, PreTrainedModel

from ._transformers_attention import attention_forward
from ._transformers_code import read_class, read_eager_attention
from ._transformers_masks import choose_masks

NAME = "foveal"
# What an eager function may read from its module, as Foveal gets the same from its arguments.
_PLAIN_SETTINGS = {
    *("config", "training", "dtype", "scaling", "head_dim", "is_causal"),
    *("num_heads", "num_attention_heads", "num_key_value_heads", "num_key_value_groups"),
    *("dropout", "attention_dropout", "attn_dropout"),
}
_SOFTMAXES = {"softmax", "Softmax", "logsumexp", "exp", "scaled_dot_product_attention"}


def refusal(model: PreTrainedModel, reason: str) -> ValueError:
    return ValueError(
        f"{type(model).__name__} (model type {model.config.model_type!r}) cannot use "
        f'attn_implementation="{NAME}": {reason}. Load it with another attention, such as "eager".'
    )


@dataclass
class Part:
    """The modules that share a configuration, and so an attention and a kind of mask."""

    config: PreTrainedConfig
    modules: list[torch.nn.Module] = field(default_factory=list)
    models: list[PreTrainedModel] = field(default_factory=list)
    """Those that hold the modules, at any depth."""

    @property
    def callers(self) -> list[torch.nn.Module]:
        return [module for module in self.modules if uses_interface(module)]


def parts_of(model: PreTrainedModel) -> list[Part]:
    parts: dict[int, Part] = {}

    def visit(module: torch.nn.Module, config: PreTrainedConfig, above: list[Any]) -> None:
        if isinstance(own := vars(module).get("config"), PreTrainedConfig):
            config = own
        if isinstance(module, PreTrainedModel):
            above = [*above, module]
        part = parts.setdefault(id(config), Part(config))
        part.modules.append(module)
        part.models += [holder for holder in above if holder not in part.models]
        for child in module.children():
            visit(child, config, above)

    visit(model, model.config, [])
    return list(parts.values())


def uses_interface(module: torch.nn.Module) -> bool:
    """Whether it looks its attention function up in each call, or did so when it was made."""
    return read_class(module.__class__).uses_interface or any(
        isinstance(value, partial) and value.func is attention_forward
        for value in vars(module).values()
    )


def has_own_attention(module: torch.nn.Module) -> bool:
    reading = read_class(module.__class__)
    is_named_so = "Attention" in type(module).__name__ or "attention_mask" in reading.parameters
    return is_named_so and bool(reading.words & _SOFTMAXES) and not uses_interface(module)


def takes_sdpa_masks(part: Part) -> bool:
    """Whether nothing in it may need the additive mask that eager attention gets."""
    # A mask for flex attention is no tensor, so a model that takes one only passes it on.
    if not all(model._supports_sdpa or model._supports_flex_attn for model in part.models):
        return False
    for module in part.modules:
        reading = read_class(module.__class__)
        if "sdpa" in reading.words:  # It has a branch for SDPA, and Foveal takes the other.
            return False
        if has_own_attention(module) and "attention_mask" in reading.parameters:
            return False
    return bool(part.callers)


def eager_extras(caller: torch.nn.Module, config: PreTrainedConfig) -> list[str]:
    """What its eager function does that the arguments of an attention function do not say."""
    if (eager := read_eager_attention(caller.__class__)) is None:
        return []
    if not eager.words & _SOFTMAXES:
        return ["weights other than a softmax's"]
    state = {**vars(config), **vars(caller), **caller._parameters, **caller._buffers}
    used = eager.words & (caller._modules.keys() | {k for k, v in state.items() if v is not None})
    passed = {"sinks"} if "s_aux" in read_class(caller.__class__).words else set()
    return sorted(used - _PLAIN_SETTINGS - passed)


def check(model: PreTrainedModel) -> None:
    parts = [part for part in parts_of(model) if part.config._attn_implementation == NAME]
    if not any(part.callers for part in parts):
        raise refusal(
            model,
            "it would never call Foveal, as no layer that was given it gets its attention from "
            "transformers' AttentionInterface",
        )
    for part in parts:
        if part.models[-1]._supports_sdpa:  # Which is its word that its attention is the usual.
            continue
        for caller in part.callers:
            if extras := eager_extras(caller, part.config):
                raise refusal(
                    model,
                    f"the eager attention of {type(caller).__name__} uses {', '.join(extras)}, "
                    "which Foveal is not given",
                )
    for part in parts:
        choose_masks(part.config, takes_sdpa_masks(part))
        own = {type(module).__name__ for module in part.modules if has_own_attention(module)}
        if own and not part.callers:
            logging.getLogger("foveal").warning(
                "Only part of %s runs on Foveal: %s stays in PyTorch",
                type(model).__name__,
                ", ".join(sorted(own)),
            )
