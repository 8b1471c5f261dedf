"""Which models are refused as they load, also among those that transformers does not know."""

import copy
import importlib.util
import inspect
import pickle

import foveal
import pytest

pytestmark = pytest.mark.wide
if importlib.util.find_spec("transformers"):
    import torch
    import transformers
    from custom_models import custom_model
    from model_sweep import distance, watching
    from small_models import build, model_class_of, randomize, small_config
    from transformers.masking_utils import create_causal_mask


@pytest.fixture(autouse=True)
def registered():
    foveal.transformers.register("cpu")
    with torch.no_grad():
        yield


def small(model_type, attention):
    return randomize(build(model_class_of(model_type), small_config(model_type), attention))


def prompt(padding=0):
    ids = torch.arange(3, 11).repeat(2, 1)
    return {"input_ids": ids, "attention_mask": (ids >= 3 + torch.tensor([[0], [padding]])).long()}


@pytest.mark.parametrize("model_type", ["bloom", "mpnet", "mpt", "gptj", "mamba"])
def test_every_way_to_load_refuses_a_model_that_would_not_call_foveal(model_type, tmp_path):
    eager = small(model_type, "eager")
    eager.save_pretrained(tmp_path)
    expected, model_class = eager(**prompt(3)), type(eager)
    ways = [
        lambda: model_class.from_pretrained(tmp_path, attn_implementation="foveal"),
        lambda: model_class.from_pretrained(tmp_path, attn_implementation={"": "foveal"}),
        lambda: model_class._from_config(small_config(model_type), attn_implementation="foveal"),
        lambda: small(model_type, "foveal"),
        lambda: eager.set_attn_implementation("foveal"),
        lambda: eager.set_attn_implementation(attn_implementation={"": "foveal"}),
    ]
    for load in ways:
        with pytest.raises(ValueError, match=f"{model_class.__name__} .*(never call|table of its)"):
            load()
    assert eager.config._attn_implementation == "eager"
    assert distance(eager(**prompt(3)), expected) == 0
    assert distance(model_class.from_pretrained(tmp_path)(**prompt(3)), expected) < 1e-5
    assert "config" in inspect.signature(model_class).parameters


def test_sam_is_refused_whole_and_runs_its_mask_decoder_on_foveal():
    config = small_config("sam")
    with pytest.raises(ValueError, match=r"SamModel .* table of its own"):
        build(transformers.SamModel, config, "foveal")
    eager, ours = (
        randomize(build(transformers.SamModel, config, attention))
        for attention in ("eager", {"": "foveal", "vision_config": "eager"})
    )
    inputs = {"pixel_values": torch.randn(1, 3, 64, 64), "input_points": torch.ones(1, 1, 2, 2)}
    with watching(only_foveal=False) as callers:
        assert distance(ours(**inputs), eager(**inputs)) < 1e-4
    assert callers


def test_a_part_with_its_own_attention_gets_eagers_masks_and_is_named(caplog):
    config = transformers.VisionEncoderDecoderConfig.from_encoder_decoder_configs(
        small_config("vit"), small_config("trocr")
    )
    eager, ours = (
        randomize(build(transformers.VisionEncoderDecoderModel, config, attention))
        for attention in ("eager", "foveal")
    )
    assert "TrOCRAttention stays in PyTorch" in caplog.text
    inputs = {f"decoder_{name}": tensor for name, tensor in prompt(3).items()}
    inputs["pixel_values"] = torch.randn(2, 3, 64, 64)
    assert distance(ours(**inputs), eager(**inputs)) < 1e-4

    only_the_decoder = {"encoder": "eager", "decoder": "foveal"}
    with pytest.raises(ValueError, match="never call"):
        build(transformers.VisionEncoderDecoderModel, config, only_the_decoder)
    with pytest.raises(ValueError, match="never call"):
        eager.set_attn_implementation(only_the_decoder)


@pytest.mark.parametrize("ask", [lambda name: name, lambda name: {"": name}], ids=["name", "dict"])
def test_a_change_of_attention_reaches_copies_of_the_configuration(ask):
    model = small("t5", "eager")
    inputs = {**prompt(3), "decoder_input_ids": prompt()["input_ids"]}
    expected = model(**inputs)
    for attention, calls in [("foveal", 6), ("eager", 0)]:
        model.set_attn_implementation(ask(attention))
        with watching(only_foveal=False) as callers:
            assert distance(model(**inputs), expected) < 1e-4
        assert len(callers) == calls


def test_a_copy_of_a_plain_decoder_builds_no_mask_either():
    model = small("llama", "foveal")
    for twin in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        mask = create_causal_mask(twin.config, torch.zeros(1, 9, 8), None, None)
        assert mask.written_out is None


@pytest.mark.parametrize("supports_sdpa", [False, True])
@pytest.mark.parametrize(
    "layers",
    [
        ["Plain"],
        ["Bidirectional"],
        ["ThroughHelper"],
        ["ThroughSuper"],
        ["ChosenOnce"],
        ["Plain", "Own"],
        ["BranchesOnSdpa"],
    ],
    ids="+".join,
)
def test_unknown_models_that_run(layers, supports_sdpa):
    eager, ours = (custom_model(layers, name, supports_sdpa) for name in ("eager", "foveal"))
    for inputs in (prompt(), prompt(3)):
        assert distance(ours(**inputs), eager(**inputs)) < 1e-4


@pytest.mark.parametrize(
    ("layer", "reason"),
    [
        ("Own", "never call"),
        ("Overridden", "never call"),
        ("Sloped", "Sloped uses slope"),
        ("Sigmoid", "other than a softmax"),
    ],
)
def test_unknown_models_that_are_refused(layer, reason):
    with pytest.raises(ValueError, match=f"CustomModel .*{reason}"):
        custom_model([layer], "foveal")
    with pytest.raises(ValueError, match="CustomModel"):
        custom_model([layer], "eager").set_attn_implementation("foveal")


def test_a_keyword_that_only_the_eager_function_knows_is_not_dropped():
    eager, ours = (custom_model(["Tempered"], name) for name in ("eager", "foveal"))
    unread = {"labels": torch.ones(1), "anything": 2.0, "temperature": None}
    assert distance(ours(**prompt(), **unread), eager(**prompt(), **unread)) < 1e-4
    with pytest.raises(ValueError, match="Tempered passes temperature"):
        ours(**prompt(), temperature=2.0)
