"""foveal.torch, against PyTorch's own function."""

import importlib.util
import itertools
import threading

import foveal
import numpy as np
import pytest
from support import reference

pytestmark = pytest.mark.wide
if importlib.util.find_spec("torch"):
    import torch
    from torch.nn import functional

TOLERANCES = {"float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}


def random_call(seed, dtype, head_dims):
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    leading = random.integers(1, 4, random.integers(0, 5)).tolist()
    queries, keys = (int(random.choice([1, random.integers(1, 40)])) for _ in "qk")
    head_dim, value_dim = (int(random.choice(head_dims)) for _ in "kv")
    options = {"enable_gqa": bool(leading) and random.random() < 0.3}

    def broadcast(shape, kept=0):
        """Sizes become 1, and the first axes go, but for the last so many."""
        free = len(shape) - kept
        sizes = [1 if random.random() < 0.2 else size for size in shape[:free]]
        return [
            *sizes[random.integers(0, free + 1) if random.random() < 0.3 else 0 :],
            *shape[free:],
        ]

    def rows(*last):
        shape = broadcast([*leading, *last], len(last))
        if len(shape) > 2 and random.random() < 0.5:
            shape[-3], shape[-2] = shape[-2], shape[-3]
            return torch.randn(shape).to(dtype).transpose(-3, -2)
        return torch.randn(shape).to(dtype)

    heads = [[6], *([int(random.choice([1, 2, 3, 6]))] for _ in "kv")]
    lengths = [(queries, head_dim), (keys, head_dim), (keys, value_dim)]
    q, k, v = (
        rows(*(own if options["enable_gqa"] else []), *last)
        for own, last in zip(heads, lengths, strict=True)
    )
    shared = -3 if options["enable_gqa"] else -2
    scores = [
        *torch.broadcast_shapes(q.shape[:shared], k.shape[:shared]),
        *q.shape[shared:-1],
        keys,
    ]
    kept = torch.rand(broadcast(scores, 2)) < 0.7
    kind = random.choice(["none", "causal", "boolean", "additive", "lowest"])
    if kind == "causal":
        options["is_causal"] = True
    elif kind != "none":
        hiding = -torch.inf if kind == "additive" else torch.finfo(dtype).min
        added = torch.randn(kept.shape).to(dtype).masked_fill(~kept, hiding)
        options["attn_mask"] = kept if kind == "boolean" else added
    if random.random() < 0.3:
        options["scale"] = float(random.choice([0.0, -0.1, 0.2]))
    return (q, k, v), options


def assert_like_torch(rows, options, device):
    found = foveal.torch.scaled_dot_product_attention(*rows, **options, device=device)
    # In f32, where the lowest f16 does not drown a score.
    widened = {
        name: x.float() if torch.is_tensor(x) and x.dtype != torch.bool else x
        for name, x in options.items()
    }
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        expected = functional.scaled_dot_product_attention(*(x.float() for x in rows), **widened)
    tolerance = TOLERANCES[str(found.dtype).removeprefix("torch.")]
    assert found.dtype == rows[0].dtype
    mask = options.get("attn_mask")
    if mask is not None and mask.dtype == torch.float16:
        tolerance *= 4  # Beside -65504, an f32 has 8 bits for the score.
    torch.testing.assert_close(found.float(), expected, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_random_ranks_broadcasts_and_masks(dtype):
    for seed in range(400):
        assert_like_torch(*random_call(seed, getattr(torch, dtype), [1, 8, 20, 64]), "cpu")


def test_random_calls_on_each_device(device):
    for seed in range(8):
        assert_like_torch(*random_call(seed, torch.float32, [16]), device)


def test_a_head_of_1024_channels(device):
    torch.manual_seed(0)
    assert_like_torch(torch.randn(3, 1, 1, 40, 1024).unbind(), {}, device)


@pytest.mark.parametrize("shape", [(0, 2, 3, 4), (2, 0, 3, 4), (2, 2, 0, 4)])
def test_empty_tensors(shape):
    assert_like_torch([torch.ones(shape)] * 3, {}, "cpu")


def test_a_row_of_the_lowest_value_is_an_even_weighting(device):
    q, k, v = torch.randn(3, 1, 2, 6, 16).unbind()
    mask = torch.full((6, 6), torch.finfo(torch.float32).min)
    out = foveal.torch.scaled_dot_product_attention(q, k, v, mask, device=device)
    torch.testing.assert_close(out, v.mean(2, keepdim=True).expand_as(out))


@pytest.mark.parametrize("corner", ["causal_lower_right", "causal_upper_left"])
def test_a_causal_bias(corner):
    from torch.nn.attention import bias

    q, (k, v) = torch.randn(1, 2, 3, 16), torch.randn(2, 1, 2, 7, 16)
    mask = getattr(bias, corner)(3, 7)
    expected = functional.scaled_dot_product_attention(q, k, v, mask)
    with foveal.torch.replace_sdpa("cpu"):
        torch.testing.assert_close(functional.scaled_dot_product_attention(q, k, v, mask), expected)


def test_the_result_has_pytorchs_layout_and_follows_autocast():
    for q in (torch.randn(2, 3, 5, 8), torch.randn(2, 5, 3, 8).transpose(1, 2)):
        with torch.autocast("cpu"):
            found = foveal.torch.scaled_dot_product_attention(q, q, q, device="cpu")
            expected = functional.scaled_dot_product_attention(q, q, q)
        assert (found.stride(), found.dtype) == (expected.stride(), expected.dtype)


def test_mistakes_are_named():
    q = torch.randn(2, 4, 3, 8)
    for words, (rows, options) in {
        "Foveal has no dropout": ([q] * 3, {"dropout_p": 0.1}),
        "must have one dtype": ([q, q.half(), q], {}),
        "q is float64": ([q.double()] * 3, {}),
        "the batches do not broadcast": ([q, q[:, :2], q[:, :2]], {}),
        "does not divide": ([q, q[:, :3], q[:, :3]], {"enable_gqa": True}),
        "does not broadcast to": ([q] * 3, {"attn_mask": torch.ones(2, 3, 3)}),
        "attn_mask has 3 axes": ([q[0, 0]] * 3, {"attn_mask": torch.ones(2, 3, 3)}),
        "need 2 axes": ([q[0, 0, 0]] * 3, {}),
    }.items():
        with pytest.raises(ValueError, match=words):
            foveal.torch.scaled_dot_product_attention(*rows, **options, device="cpu")


@pytest.mark.parametrize("is_paged", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"causal": True, "softmax_scale": 0.2, "softcap": 3.0},
        {"window_size": (3, 1), "alibi_slopes": [0.1, 0.2, 0.3, 0.4]},
        {"causal": True, "alibi_slopes": (np.arange(12).reshape(3, 4) / 20).tolist()},
    ],
)
def test_flash_attn_varlen_func(options, is_paged):
    torch.manual_seed(0)
    q_starts, k_starts = (
        torch.tensor(x, dtype=torch.int32) for x in ([0, 5, 5, 12], [0, 9, 11, 27])
    )
    q, (k, v) = torch.randn(12, 4, 32), torch.randn(2, 27, 2, 32)
    given = {name: torch.tensor(x) if isinstance(x, list) else x for name, x in options.items()}
    cache = [k, v]
    if is_paged:
        given["block_table"] = table = torch.randperm(6).int().view(3, 2)
        cache = torch.zeros(2, 6, 8, 2, 32)
        for pages, (first, end) in zip(table, itertools.pairwise(k_starts), strict=True):
            places = torch.arange(end - first)
            cache[:, pages[places // 8], places % 8] = torch.stack([k, v])[:, first:end]
    out, lse, _ = foveal.torch.flash_attn_varlen_func(
        q, *cache, q_starts, k_starts, 7, 16, return_attn_probs=True, device="cpu", **given
    )
    for sequence in (0, 2):
        queries, keys = (slice(*x[sequence : sequence + 2]) for x in (q_starts, k_starts))
        slopes = np.broadcast_to(options.get("alibi_slopes", 0), (3, 4))[sequence]
        expected, expected_lse, _ = reference(
            *(x.transpose(0, 1)[None].numpy() for x in (q[queries], k[keys], v[keys])),
            scale=options.get("softmax_scale"),
            causal=options.get("causal"),
            window=options.get("window_size"),
            softcap=options.get("softcap"),
            alibi_slopes=slopes,
        )
        np.testing.assert_allclose(out[queries].transpose(0, 1), expected[0], atol=1e-5)
        np.testing.assert_allclose(lse[:, queries], expected_lse[0], atol=1e-5)


@pytest.fixture
def calls(monkeypatch):
    """The shapes of the queries that have reached Foveal."""
    seen = []

    def counting(q, *args, **kwargs):
        seen.append(q.shape)
        return foveal.attention(q, *args, **kwargs)

    monkeypatch.setattr(foveal.torch, "attention", counting)
    return seen


def test_the_context_holds_for_its_thread_and_ends(calls):
    from torch.nn.functional import scaled_dot_product_attention as imported_earlier

    q = torch.randn(1, 2, 3, 8)
    with foveal.torch.replace_sdpa("cpu"):
        imported_earlier(query=q, key=q, value=q)
        thread = threading.Thread(target=imported_earlier, args=(q, q, q))
        thread.start()
        thread.join()
    imported_earlier(q, q, q)
    assert len(calls) == 1


def test_pytorchs_own_layers_run_on_foveal(calls):
    layer = torch.nn.TransformerEncoderLayer(32, 4, 32, batch_first=True).eval()
    x = torch.randn(2, 5, 32)
    with torch.no_grad():
        expected = layer(x)
        with foveal.torch.replace_sdpa("cpu"):
            torch.testing.assert_close(layer(x), expected)
    assert calls == [(2, 4, 5, 8)]


def test_a_diffusers_pipeline_gives_pytorchs_image(device, calls):
    import diffusers

    torch.manual_seed(0)
    transformer = diffusers.DiTTransformer2DModel(
        num_attention_heads=2, attention_head_dim=16, num_layers=2, sample_size=8, out_channels=8
    )
    vae = diffusers.AutoencoderKL(block_out_channels=(16,), norm_num_groups=4)
    pipeline = diffusers.DiTPipeline(transformer.eval(), vae.eval(), diffusers.DDIMScheduler())

    def image():
        generator = torch.Generator().manual_seed(1)
        return pipeline([3], generator=generator, num_inference_steps=3, output_type="np").images

    expected = image()
    with foveal.torch.replace_sdpa(device):
        np.testing.assert_allclose(image(), expected, atol=1e-4)
    assert len(calls) == 3 * 2 + 1  # The last is the VAE's.


def test_a_compiled_llama_is_one_graph_on_foveal():
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 4, "vocab_size": 50}
    config = transformers.LlamaConfig(num_hidden_layers=2, num_key_value_heads=2, **sizes)
    model = transformers.LlamaForCausalLM._from_config(config, attn_implementation="sdpa").eval()
    tokens, graphs = torch.randint(50, (2, 9)), []

    def backend(graph, inputs):
        graphs.append(graph.code)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    with torch.no_grad():
        expected = model(tokens, use_cache=False).logits
        with foveal.torch.replace_sdpa("cpu"):
            found = torch.compile(model, fullgraph=True, backend=backend)(tokens, use_cache=False)
    torch.testing.assert_close(found.logits, expected)
    (code,) = graphs
    assert code.count("torch.ops.foveal.attention") == 2
    assert "scaled_dot_product_attention" not in code
