"""Every type of model in transformers either equals eager attention, or is refused as it loads."""

import importlib.util
import os
from unittest import mock

import foveal
import pytest

SHARES = 17
MODEL_TYPES = []
if importlib.util.find_spec("transformers"):
    import torch
    import transformers
    from model_sweep import compare
    from small_model_settings import NOT_RUN
    from small_models import model_class_of

    MODEL_TYPES = sorted(transformers.CONFIG_MAPPING.keys())

TURN = int(os.environ.get("FOVEAL_TEST_ROTATION", "0")) % SHARES


def sweep(model_type):
    if model_type in NOT_RUN:
        pytest.skip(NOT_RUN[model_type])
    if model_class_of(model_type) is None:
        pytest.skip("these are the settings of a part, which runs within its model")
    foveal.transformers.register("cpu")
    with torch.no_grad(), mock.patch("huggingface_hub.constants.HF_HUB_OFFLINE", True):
        return compare(model_type)


@pytest.mark.parametrize(
    "model_type",
    [
        pytest.param(name, marks=pytest.mark.wide if i % SHARES == TURN else pytest.mark.exhaustive)
        for i, name in enumerate(MODEL_TYPES)
    ],
)
def test_it_matches_or_is_refused(model_type, record_property):
    record_property("matched", sweep(model_type))


@pytest.mark.wide
@pytest.mark.parametrize("model_type", ["deepseek_v4", "moshi", "qwen3_5_text", "t5gemma"])
def test_it_matches_with_foveals_cache_too(model_type):
    assert {"padding left", "foveal cache, padding left"} <= set(sweep(model_type))


@pytest.mark.wide
@pytest.mark.parametrize("model_type", ["aimv2", "phi4_multimodal_vision", "kosmos_2_text_model"])
def test_it_matches_with_a_wrong_is_causal_or_a_sum_of_masks(model_type):
    assert {"padding None", "padding left"} <= set(sweep(model_type))
