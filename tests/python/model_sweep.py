"""Compares one type of model on Foveal with the same on eager attention."""

import copy
import inspect
from contextlib import contextmanager
from functools import partial
from unittest import mock

import foveal
import pytest
import torch
import transformers
from small_model_inputs import input_makers
from small_model_settings import REFERENCES, entry_for
from small_models import SHAPES, build, model_class_of, randomize, small_config

TOLERANCE = 1e-3  # Of a tensor's largest value.
MOST_WEIGHTS = 30e6
CACHES = ["default", "static", "foveal"]


class CannotRunOnEager(Exception):
    pass


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, dict):
        value = [item for name, item in value.items() if not str(name).endswith("attentions")]
    return (
        [t for item in value for t in tensors_in(item)] if isinstance(value, list | tuple) else []
    )


def distance(ours, theirs):
    worst = 0.0
    for found, expected in zip(tensors_in(ours), tensors_in(theirs), strict=True):
        assert found.shape == expected.shape
        is_finite = expected.isfinite() & (expected.double().abs() < 1e30)
        if is_finite.any():
            found, expected = found[is_finite].double(), expected[is_finite].double()
            error = (found - expected).abs().nan_to_num(torch.inf).max()
            worst = max(worst, float(error / expected.abs().max().clamp(min=1e-9)))
    return worst


def forward(model, inputs):
    torch.manual_seed(3)  # Some models draw noise or masks.
    return model(**copy.deepcopy(inputs))


def decode(model, inputs, cache):
    """The logits of a prompt and of two cached steps."""
    torch.manual_seed(3)
    inputs = copy.deepcopy(inputs)
    if cache == "foveal" and model.config._attn_implementation == "foveal":
        inputs["past_key_values"] = foveal_cache(model)
    return transformers.GenerationMixin.generate(
        model,
        **inputs,
        max_new_tokens=3,
        min_new_tokens=3,
        do_sample=False,
        use_cache=True,
        cache_implementation="static" if cache == "static" else None,
        output_logits=True,
        return_dict_in_generate=True,
    ).logits


def foveal_cache(model):
    if model.config.is_encoder_decoder:
        return transformers.EncoderDecoderCache(
            foveal.transformers.Cache(capacity=4), foveal.transformers.Cache(capacity=4)
        )
    return foveal.transformers.Cache(capacity=4)


@contextmanager
def watching(spoil=False, only_foveal=True):
    """Lists the modules that call Foveal, and fails if one asks for another attention."""
    callers, attend = [], transformers.AttentionInterface()["foveal"]
    look_up = transformers.AttentionInterface.get_interface

    def counted(module, query, *args, **kwargs):
        callers.append(module)
        return attend(module, -query if spoil else query, *args, **kwargs)

    with (
        mock.patch.dict(transformers.AttentionInterface._global_mapping, foveal=counted),
        mock.patch.object(
            transformers.AttentionInterface, "get_interface", autospec=True, side_effect=look_up
        ) as looked_up,
    ):
        yield callers
    assert not only_foveal or {call.args[1] for call in looked_up.call_args_list} <= {"foveal"}


def skeleton(model_type, model_class):
    """The eager model without memory, from small settings or else from the default ones."""
    errors = []
    for shape in [*SHAPES, None]:
        try:
            config = small_config(model_type, shape) if shape else model_class.config_class()
            with torch.device("meta"):
                return build(model_class, config, "eager")
        except Exception as error:
            errors.append(error)
    raise CannotRunOnEager(*errors)


def is_refused(eager):
    try:
        with torch.device("meta"):
            build(type(eager), eager.config, "foveal")
    except ValueError as error:
        assert type(eager).__name__ in str(error) and "foveal" in str(error), error
        if "table of its own" not in str(error):
            for module_class in {type(module) for module in eager.modules()}:
                assert "ALL_ATTENTION_FUNCTIONS" not in inspect.getsource(module_class.forward)
            with pytest.raises(ValueError, match=type(eager).__name__):
                eager.set_attn_implementation("foveal")
        return True
    return False


def runnable(model_type, model_class):
    """An eager model, the settings that made it, and a maker of inputs that it takes."""
    errors = []
    for shape in SHAPES:
        try:
            config = small_config(model_type, shape)
            with torch.device("meta"):
                weights = build(model_class, config, "eager").num_parameters()
            assert weights < MOST_WEIGHTS, f"{weights} weights"
            eager = randomize(
                build(model_class, config, entry_for(model_type, REFERENCES, "eager"))
            )
            makers = input_makers(eager)
        except Exception as error:
            errors.append(error)
            continue
        for make in makers:
            try:
                results = tensors_in(forward(eager, make(None)))
                assert results and not any(result.isnan().any() for result in results), "NaN"
                return eager, config, make
            except Exception as error:
                errors.append(error)
    raise CannotRunOnEager(*errors)


def trials(eager, make):
    """Each way to run the model, as a name and a function of the model."""
    for side in (None, "left", "right"):
        yield f"padding {side}", partial(forward, inputs=make(side))
    if not eager.can_generate():
        return
    for side in (None, "left"):
        for cache in CACHES:
            yield f"{cache} cache, padding {side}", partial(decode, inputs=make(side), cache=cache)


def compare(model_type):
    """The names of the trials that matched, or none if the model is refused as it loads."""
    model_class = model_class_of(model_type)
    if is_refused(skeleton(model_type, model_class)):
        return []
    eager, config, make = runnable(model_type, model_class)
    ours, matched = randomize(build(model_class, config, "foveal")), []
    for name, run in trials(eager, make):
        try:
            expected = run(eager)
        except Exception:
            continue
        if any(result.isnan().any() for result in tensors_in(expected)):
            continue
        try:
            with watching() as callers:
                found = run(ours)
        except ValueError as error:
            if name.startswith("foveal cache") and "uses cache of its own" in str(error):
                continue
            raise
        assert callers, f"{name}: Foveal was not called"
        assert (error := distance(found, expected)) < TOLERANCE, f"{name}: off by {error:.2g}"
        if not matched:
            with watching(spoil=True):
                assert distance(run(ours), expected) > TOLERANCE, "attention hardly counts"
        matched.append(name)
    assert matched
    return matched
