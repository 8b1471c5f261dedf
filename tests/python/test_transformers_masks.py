"""The masks that reach Foveal's attention function in transformers."""

import contextlib
import importlib.util

import foveal
import pytest

pytestmark = pytest.mark.wide
if importlib.util.find_spec("transformers"):
    import torch
    import transformers
    from small_models import build, randomize, small_config
    from transformers.masking_utils import create_causal_mask


@pytest.fixture
def attend():
    foveal.transformers.register("cpu")
    return transformers.AttentionInterface()["foveal"]


@pytest.fixture
def sent(monkeypatch):
    """The options of each call."""
    calls, attention = [], foveal.attention
    monkeypatch.setattr(
        "foveal._transformers_attention.attention",
        lambda *args, **options: calls.append(options) or attention(*args, **options),
    )
    return calls


def llama(attention):
    foveal.transformers.register("cpu")
    return randomize(build(transformers.LlamaModel, small_config("llama"), attention))


def additive(mask):
    return torch.where(mask, 0.0, torch.finfo(torch.float32).min)


def test_random_masks_give_eagers_weights(attend):
    generator = torch.Generator().manual_seed(3)
    for _ in range(300):
        queries, keys, offset, width, holes, form = torch.randint(
            1, 9, (6,), generator=generator
        ).tolist()
        behind = torch.arange(queries)[:, None] + offset - 4 - torch.arange(keys)
        mask = ((behind >= 0) & (behind < width)).repeat(2, 1, 1, 1)
        if holes > 4:
            mask &= torch.rand(mask.shape, generator=generator) < 0.7
        scores = additive(mask) + (form > 6) * torch.randn(mask.shape, generator=generator)
        q, v = torch.zeros(2, 1, queries, keys), torch.eye(keys).expand(2, 1, -1, -1)
        weights, _ = attend(None, q, v, v, mask if form < 4 else scores)
        torch.testing.assert_close(weights.transpose(1, 2), scores.softmax(3))


def test_a_pass_sends_its_mask_once_or_not_at_all(sent):
    model, ids = llama("foveal"), torch.ones(2, 9, dtype=torch.long)
    model(ids)
    assert [(call["causal"], "mask" in call) for call in sent] == [(True, False)] * 2
    with torch.inference_mode():
        model(ids, attention_mask=torch.ones(2, 9).triu(1))
    assert isinstance(sent[2]["mask"], foveal.Tensor)
    assert all(sent[2][name] is sent[3][name] for name in ("mask", "mask_summary"))


@pytest.mark.parametrize("mode", ["plain", "inference"])
@pytest.mark.parametrize(
    "through",
    [lambda mask: mask, lambda mask: mask[:], lambda mask: mask.data, lambda mask: mask.numpy()],
    ids=["itself", "view", "data", "numpy"],
)
@pytest.mark.parametrize("padding_from", [11, 12], ids=["padded", "causal"])
def test_a_mask_that_was_edited_in_place(mode, through, padding_from):
    eager, ours, ids = llama("eager"), llama("foveal"), torch.arange(3, 12)[None]
    with torch.inference_mode() if mode == "inference" else contextlib.nullcontext():
        mask = create_causal_mask(ours.config, torch.zeros(1, 9, 8), ids < padding_from, None)
        ours(ids, attention_mask=mask)
        for key, is_visible in [(8, False), (2, False), (6, True)]:
            through(mask)[..., key] = is_visible
            found, expected = ours(ids, attention_mask=mask), eager(ids, additive(mask))
            torch.testing.assert_close(found[0], expected[0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("is_causal", [False, True])
def test_only_the_mask_counts_where_that_holds_for_eager(attend, is_causal):
    model = llama("foveal")
    module, q, v = model.layers[0].self_attn, torch.zeros(1, 1, 4, 4), torch.eye(4)[None, None]
    module.is_causal = is_causal
    mask = create_causal_mask(model.config, torch.zeros(1, 4, 8), None, None)
    assert attend(module, q, v, v, None)[0].count_nonzero() == 16
    assert attend(module, q, v, v, mask)[0].count_nonzero() == 10
    assert mask.written_out is None


def test_without_a_mask_a_module_is_causal_only_if_it_says_so(attend):
    q, v = torch.zeros(1, 1, 4, 4), torch.eye(4)[None, None]
    module = torch.nn.Module()
    assert attend(module, q, v, v, None)[0].count_nonzero() == 16
    module.is_causal = True
    assert attend(module, q, v, v, None)[0].count_nonzero() == 10


def test_without_a_mask_an_encoders_window_has_two_sides(attend):
    q, v = torch.zeros(1, 1, 6, 6), torch.eye(6)[None, None]
    weights, _ = attend(torch.nn.Module(), q, v, v, None, sliding_window=2)
    assert torch.equal(weights[0, :, 0] != 0, torch.ones(6, 6).tril(1).triu(-1).bool())
