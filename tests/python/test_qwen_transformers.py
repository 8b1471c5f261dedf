"""`QwenSparseLayer` against the indexer and the attention of transformers' own `qwen4_exp`."""

from functools import cached_property
from itertools import pairwise

import foveal
import numpy as np
import pytest
from support import TOLERANCES, mask_of_lists

pytestmark = pytest.mark.wide

SMALL = {"heads": 6, "head_dim": 64, "index_head_dim": 32, "budget": 32}
REAL = {"heads": 24, "head_dim": 256, "index_head_dim": 128, "budget": 2048}


class Model:
    """One seeded layer in f32 with its input, less the projection of its output."""

    def __init__(self, tokens, heads, head_dim, index_head_dim, budget, positions=None):
        import torch
        from transformers.models.qwen4_exp import Qwen4ExpTextConfig, modeling_qwen4_exp

        config = Qwen4ExpTextConfig(
            hidden_size=256,
            num_attention_heads=heads,
            num_key_value_heads=2,
            head_dim=head_dim,
            indexer_n_heads=4,
            indexer_kv_heads=1,
            indexer_head_dim=index_head_dim,
            indexer_budget=budget,
            indexer_compress_ratio=4,
            rope_parameters={
                "rope_type": "default",
                "rope_theta": 1e7,
                "partial_rotary_factor": 0.25,
            },
            attn_implementation="eager",
        )
        torch.manual_seed(0)
        self.torch, self.modeling, self.config, self.tokens = (
            torch,
            modeling_qwen4_exp,
            config,
            tokens,
        )
        self.attention = self.modeling.Qwen4ExpTextAttention(config, 0).requires_grad_(False)
        self.attention.o_proj = torch.nn.Identity()
        for name, weight in self.attention.named_parameters():
            weight.normal_(std=0.2 if "norm" in name else 256**-0.5)
        self.hidden = torch.randn(1, tokens, 256)
        self.positions = positions
        self.embedding = self.modeling.Qwen4ExpTextRotaryEmbedding(config)
        self.tables = self.text_tables = self.embedding(
            self.hidden, torch.arange(tokens).expand(3, 1, -1)
        )
        if positions is not None:
            self.tables = self.embedding(self.hidden, torch.from_numpy(positions))
        self.causal = torch.full((1, 1, tokens, tokens), torch.finfo().min).triu(1)

    def projections(self):
        def heads(projection, size):
            return projection(self.hidden).unflatten(2, (-1, size)).transpose(1, 2)

        attention, size = self.attention, self.config.head_dim
        q, gate = heads(attention.q_proj, 2 * size).chunk(2, dim=3)
        index = heads(attention.indexer.index_qk_proj, self.config.indexer_head_dim)
        k, v = heads(attention.k_proj, size), heads(attention.v_proj, size)
        return {
            "q": q,
            "k": k,
            "v": v,
            "index_q": index[:, :4],
            "index_k": index[:, 4],
            "gate": gate,
        }

    def layer(self, device, dtype):
        attention, config = self.attention, self.config
        norms = {
            "q_norm": attention.q_norm,
            "k_norm": attention.k_norm,
            "index_q_norm": attention.indexer.q_layernorm,
            "index_k_norm": attention.indexer.k_layernorm,
        }
        return foveal.QwenSparseLayer(
            1,
            2,
            self.tokens,
            config.head_dim,
            index_head_dim=config.indexer_head_dim,
            budget=config.indexer_budget,
            rotary=foveal.Rotary(
                *(table[0].chunk(2, dim=1)[0] for table in self.text_tables),
                sections=self.embedding.mrope_section,
                interleaved_sections=True,
            ),
            dtype=dtype,
            device=device,
            **{name: foveal.RmsNorm(1 + norm.weight, norm.eps) for name, norm in norms.items()},
        )

    @cached_property
    def selection(self):
        return (
            self.attention.indexer(self.hidden, self.tables, self.causal, None)[0, 0].numpy() == 0
        )

    @cached_property
    def scores(self):
        """[tokens, blocks], which the indexer does not return."""
        indexer, inputs, turn = (
            self.attention.indexer,
            self.projections(),
            self.modeling.apply_rotary_pos_emb,
        )
        whole = self.tokens // 4 * 4
        means = inputs["index_k"][:, None, :whole].unflatten(2, (-1, 4)).mean(dim=3)
        keys = turn(
            indexer.k_layernorm(means), None, *(table[:, :whole:4] for table in self.tables)
        )
        queries = turn(indexer.q_layernorm(inputs["index_q"]), None, *self.tables)
        return (queries @ keys.mT).relu().sum(dim=1)[0].numpy()

    def output(self, selection):
        """[heads, tokens, head_dim], with this selection in place of the indexer's."""
        mask = self.torch.where(self.torch.from_numpy(selection), 0, self.torch.finfo().min)
        with self.attention.indexer.register_forward_hook(lambda *_: mask):
            out, _ = self.attention(self.hidden, self.tables, self.causal)
        return out[0].unflatten(1, (-1, self.config.head_dim)).transpose(0, 1).numpy()


def assert_agrees(model, device, dtype, ends, tolerance):
    layer, inputs = model.layer(device, dtype), model.projections()
    steps = [
        layer.step(
            **{name: x[..., begin:end, :] for name, x in inputs.items()},
            positions=None if model.positions is None else model.positions[..., begin:end],
            return_indices=True,
        )
        for begin, end in pairwise([0, *ends])
    ]
    out, indices = (np.concatenate(results, axis=2)[0] for results in zip(*steps, strict=True))
    ours, theirs, scores = mask_of_lists(indices[0], model.tokens), model.selection, model.scores

    np.testing.assert_array_equal(ours.sum(axis=1), theirs.sum(axis=1))
    assert ours[-1].sum() == model.config.indexer_budget + model.tokens % 4
    for token in np.flatnonzero((ours != theirs).any(axis=1)):
        disputed = scores[token, np.flatnonzero(ours[token] != theirs[token]) // 4]
        assert np.ptp(disputed) <= 1e-5 * scores[token].max()
    assert (ours == theirs).all(axis=1).mean() > 0.9

    expected = model.output(ours)
    errors = np.linalg.norm(out - expected, axis=2) / np.linalg.norm(expected, axis=2)
    assert errors.max() <= tolerance


@pytest.mark.parametrize("tokens", [200, 201, 202, 203])
@pytest.mark.parametrize("chunk", [1, 37, 256])
def test_a_small_layer_well_past_its_budget(device, tokens, chunk):
    ends = [*range(chunk, tokens, chunk), tokens]
    assert_agrees(Model(tokens, **SMALL), device, "float32", ends, TOLERANCES[np.dtype("f4")])


def positions_around_an_image(before, height, width, after):
    """[3, 1, tokens]. The text goes on from the image's largest position."""
    image = before + np.indices((1, height, width)).reshape(3, -1)
    text = np.arange(before), image.max() + 1 + np.arange(after)
    return np.hstack([np.tile(text[0], (3, 1)), image, np.tile(text[1], (3, 1))])[:, None]


@pytest.mark.parametrize("chunk", [1, 37, 256])
def test_a_prompt_with_an_image(device, chunk):
    model = Model(201, **SMALL, positions=positions_around_an_image(13, 9, 14, 62))
    ends = [*range(chunk, 201, chunk), 201]
    assert_agrees(model, device, "float32", ends, TOLERANCES[np.dtype("f4")])


@pytest.fixture(scope="module")
def real_model():
    return Model(4099, **REAL)


# transformers keeps K and V in f32. Rounding them to int8 moves a row by about 1%.
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float32", 2e-5), ("float16", 2e-3), ("int8", 3e-2)]
)
def test_the_real_dimensions(real_model, device, dtype, tolerance):
    if device.info.is_software:
        pytest.skip("a software driver would take an hour over them")
    assert_agrees(real_model, device, dtype, [2047, *range(4094, 4100)], tolerance)
