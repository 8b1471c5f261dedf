"""Small seeded models, on Foveal and on transformers' own attention."""

import copy
import importlib.util
import pickle

import foveal
import pytest

pytestmark = pytest.mark.wide
if importlib.util.find_spec("transformers"):
    import torch
    import transformers

# One head size and group, so that lavapipe compiles few kernels.
SIZES = {
    "vocab_size": 101,
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "initializer_range": 0.3,
    "pad_token_id": 0,
    "bos_token_id": None,
    "eos_token_id": None,
}
FAMILIES = {
    "llama": {},
    "mistral": {"sliding_window": 5},
    "gemma2": {"sliding_window": 6, "attn_logit_softcapping": 2.0, "query_pre_attn_scalar": 4},
    "gpt_oss": {"sliding_window": 7, "num_local_experts": 2, "num_experts_per_tok": 2},
}


def twins(family, device, auto="AutoModelForCausalLM", **settings):
    """The same weights on transformers' eager attention, and on Foveal."""
    foveal.transformers.register(device)
    models = []
    for attention in ("eager", "foveal"):
        torch.manual_seed(1)
        config = transformers.AutoConfig.for_model(family, **{**SIZES, **settings})
        model = getattr(transformers, auto).from_config(config, attn_implementation=attention)
        models.append(model.eval())
    return models


def prompts(*lengths):
    torch.manual_seed(2)
    mask = (torch.arange(max(lengths), 0, -1) <= torch.tensor(lengths)[:, None]).long()
    return {"input_ids": torch.randint(1, 101, mask.shape) * mask, "attention_mask": mask}


def generated(model, inputs, **options):
    options = {"max_new_tokens": 6, "do_sample": False, **options}
    result = model.generate(**inputs, output_logits=True, return_dict_in_generate=True, **options)
    return result.sequences, torch.stack(result.logits)


def assert_same(ours, theirs):
    assert torch.equal(ours[0], theirs[0])
    torch.testing.assert_close(ours[1], theirs[1], atol=2e-4, rtol=0)


@pytest.mark.filterwarnings("error:K or V was copied")
@pytest.mark.parametrize("family", FAMILIES)
def test_windows_softcaps_and_sinks(device, family):
    eager, ours = twins(family, device, **FAMILIES[family])
    for inputs in (prompts(19), prompts(19, 3, 11)):
        expected = generated(eager, inputs)
        assert_same(generated(ours, inputs), expected)
        cache = foveal.transformers.Cache(capacity=20)
        assert_same(generated(ours, inputs, past_key_values=cache), expected)
        assert cache.layers[0].keys.cache.device is device


@pytest.mark.parametrize(("family", "keyword"), [("gemma2", "softcap"), ("gpt_oss", "s_aux")])
def test_those_models_would_notice_a_dropped_option(family, keyword):
    eager, ours = twins(family, "cpu", **FAMILIES[family])
    whole = transformers.AttentionInterface()["foveal"]
    transformers.AttentionInterface.register(
        "foveal", lambda *args, **kwargs: whole(*args, **{**kwargs, keyword: None})
    )
    with pytest.raises(AssertionError):
        assert_same(generated(ours, prompts(19)), generated(eager, prompts(19)))


@pytest.mark.parametrize(
    "options", [{"num_beams": 3}, {"prompt_lookup_num_tokens": 3}, {"prefill_chunk_size": 7}]
)
def test_the_cache_reorders_rolls_back_and_takes_chunks(device, options):
    eager, ours = twins("llama", device)
    inputs = {name: tensor.repeat(1, 3) for name, tensor in prompts(6).items()}
    options = {**options, "max_new_tokens": 12}
    cache = foveal.transformers.Cache(capacity=4)
    assert_same(
        generated(ours, inputs, past_key_values=cache, **options),
        generated(eager, inputs, **options),
    )


def test_a_static_cache_has_more_slots_than_keys():
    eager, ours = twins("llama", "cpu")
    for inputs in (prompts(9), prompts(1)):
        assert_same(
            generated(ours, inputs, cache_implementation="static"), generated(eager, inputs)
        )


def test_a_copy_of_a_prompts_cache_goes_its_own_way():
    eager, ours = twins("llama", "cpu")
    inputs, cache = prompts(12), foveal.transformers.Cache()
    with torch.inference_mode():
        ours(inputs["input_ids"][:, :8], past_key_values=cache)
    twin = copy.deepcopy(cache)
    twin.batch_repeat_interleave(2)
    both = {name: torch.cat([tensor, tensor]) for name, tensor in inputs.items()}
    both["input_ids"][1, 8:] = 7
    assert_same(generated(ours, both, past_key_values=twin), generated(eager, both))
    assert cache.get_seq_length() == 8
    assert_same(generated(ours, inputs, past_key_values=cache), generated(eager, inputs))
    cache.reset()
    assert_same(generated(ours, both, past_key_values=cache), generated(eager, both))


def test_a_step_sends_only_its_new_token(device, monkeypatch):
    _, ours = twins("llama", device)
    cache = foveal.transformers.Cache(capacity=200)
    ours(prompts(200)["input_ids"], past_key_values=cache)
    sizes, view_of = [], foveal._host.view_of
    monkeypatch.setattr(
        foveal._host, "view_of", lambda a, dtype: sizes.append(a.size) or view_of(a, dtype)
    )
    monkeypatch.delattr(foveal.KVCache, "read")
    ours(prompts(1)["input_ids"], past_key_values=cache)
    assert sorted(sizes) == [32] * 4 + [64] * 4  # k, v, q and the output, for two layers


def test_another_attention_reads_the_cache_back():
    eager, _ = twins("llama", "cpu")
    with pytest.warns(UserWarning, match="K or V was copied"):
        read_back = generated(eager, prompts(9, 4), past_key_values=foveal.transformers.Cache())
    assert_same(read_back, generated(eager, prompts(9, 4)))


@pytest.mark.parametrize(("model", "stored"), [("float32", "float16"), ("bfloat16", None)])
def test_narrow_dtypes(model, stored):
    eager, ours = twins("llama", "cpu", initializer_range=0.1)
    cache = foveal.transformers.Cache(dtype=stored)
    logits = ours.to(getattr(torch, model))(**prompts(9), past_key_values=cache).logits
    assert cache.layers[0].keys.cache.dtype == (stored or model)
    torch.testing.assert_close(logits.float(), eager(**prompts(9)).logits, atol=0.05, rtol=0)


def test_position_bias_and_cross_attention():
    settings = {"d_kv": 16, "d_ff": 64, "num_decoder_layers": 2, "decoder_start_token_id": 0}
    eager, ours = twins("t5", "cpu", "AutoModelForSeq2SeqLM", **settings)
    assert ours.decoder.config._attn_implementation == "foveal"
    for inputs in (prompts(9), prompts(9, 4)):
        cache = transformers.EncoderDecoderCache(
            foveal.transformers.Cache(), foveal.transformers.Cache()
        )
        assert_same(generated(ours, inputs, past_key_values=cache), generated(eager, inputs))


def test_deepseeks_top_k_indices():
    settings = {
        "num_key_value_heads": 4,
        "first_k_dense_replace": 2,
        "q_lora_rank": 16,
        "kv_lora_rank": 16,
        "qk_rope_head_dim": 16,
        "qk_nope_head_dim": 8,
        "v_head_dim": 8,
        "index_n_heads": 8,
        "index_head_dim": 32,
        "index_topk": 5,
    }
    eager, ours = twins("deepseek_v32", "cpu", **settings)
    assert_same(generated(ours, prompts(14)), generated(eager, prompts(14)))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
@pytest.mark.parametrize("depth", ["cache", "layers"])
def test_copies_of_a_cache_share_no_memory(duplicate, depth):
    eager, ours = twins("mistral", "cpu", **FAMILIES["mistral"])
    ids, cache = prompts(12)["input_ids"], foveal.transformers.Cache()
    ours(ids[:, :8], past_key_values=cache)
    twin = duplicate(cache)
    if depth == "layers":
        twin.layers = [duplicate(layer) for layer in cache.layers]
    keys = duplicate(cache.layers[0].keys)
    ours(ids[:, 8:10], past_key_values=cache)
    twin.crop(-3)
    ours(ids[:, :4], past_key_values=twin)
    logits = ours(ids[:, 10:], past_key_values=cache).logits
    torch.testing.assert_close(logits, eager(ids).logits[:, 10:], atol=2e-4, rtol=0)
    torch.testing.assert_close(keys, eager(ids[:, :8]).past_key_values.layers[0].keys)


@pytest.mark.filterwarnings("ignore:K or V was copied")
def test_a_cache_is_pickled_through_a_copy_on_the_host():
    eager, ours = twins("mistral", "cpu", **FAMILIES["mistral"])
    ids, cache = prompts(12)["input_ids"], foveal.transformers.Cache()
    ours(ids[:, :8], past_key_values=cache)
    for part in (cache, cache.layers[0]):
        with pytest.raises(TypeError, match=r"pickle transformers.DynamicCache\(cache\)"):
            pickle.dumps(part)
    loaded = pickle.loads(pickle.dumps(transformers.DynamicCache(cache)))
    logits = ours(ids[:, 8:], past_key_values=loaded).logits
    torch.testing.assert_close(logits, eager(ids).logits[:, 8:], atol=2e-4, rtol=0)


def rounded(rows, dtype):
    rows = rows.detach()
    if dtype == "float8_e4m3fn":
        return rows.to(torch.float8_e4m3fn).float()
    quants = pytest.importorskip("gguf.quants")
    # With 32 channels, int8 has q8_0's codes.
    kind = quants.GGMLQuantizationType[dtype.replace("int8", "q8_0").upper()]
    return torch.from_numpy(quants.dequantize(quants.quantize(rows.numpy(), kind), kind))


@pytest.mark.parametrize("dtype", ["int8", "q8_0", "float8_e4m3fn", "q4_0", ("q5_1", "q4_1")])
def test_a_quantised_cache_loses_what_its_format_does(dtype):
    key_dtype, value_dtype = dtype if isinstance(dtype, tuple) else (dtype, dtype)

    class RoundingCache(transformers.DynamicCache):
        def update(self, k, v, *args, **kwargs):
            return super().update(rounded(k, key_dtype), rounded(v, value_dtype), *args, **kwargs)

    eager, ours = twins("mistral", "cpu", **FAMILIES["mistral"], head_dim=32)
    ids, cache = prompts(50)["input_ids"], foveal.transformers.Cache(dtype=dtype, capacity=4)
    steps = [ours(part, past_key_values=cache).logits for part in ids.split(7, dim=1)]
    exact = eager(ids).logits
    formats_loss = (eager(ids, past_key_values=RoundingCache()).logits - exact).norm()
    assert 0.5 < (torch.cat(steps, dim=1) - exact).norm() / formats_loss < 1.25


@pytest.mark.filterwarnings("ignore:K or V was copied")
def test_a_window_layer_keeps_only_what_it_can_need():
    eager, ours = twins("mistral", "cpu", **FAMILIES["mistral"])
    ids, cache = prompts(200)["input_ids"], foveal.transformers.Cache(capacity=4)
    expected = eager(ids).logits

    def feed(begin, end, into=cache):
        logits = ours(ids[:, begin:end], past_key_values=into).logits
        torch.testing.assert_close(logits, expected[:, begin:end], atol=2e-4, rtol=0)

    feed(0, 100)
    for token in range(100, 150):
        feed(token, token + 1)
        assert cache.layers[0]._cache.capacity <= 2 * ours.config.sliding_window
    feed(150, 160, transformers.DynamicCache(cache))
    with pytest.raises(ValueError, match="activate_past_recording"):
        cache.crop(-40)
    cache.activate_past_recording()
    for token in range(150, 190, 4):
        feed(token, token + 4)
    cache.crop(-40)
    feed(150, 200)


def test_a_cache_that_was_reset_serves_another_model():
    cache = foveal.transformers.Cache()
    for family in ("mistral", "llama"):
        eager, ours = twins(family, "cpu", **FAMILIES[family])
        assert_same(
            generated(ours, prompts(9), past_key_values=cache), generated(eager, prompts(9))
        )
        cache.reset()


@pytest.mark.parametrize("lengths", [(5,), (5, 2)])
@pytest.mark.parametrize("has_cache", [False, True])
def test_a_backward_pass_raises(lengths, has_cache):
    _, ours = twins("llama", "cpu")
    cache = foveal.transformers.Cache() if has_cache else None
    loss = ours(**prompts(*lengths), past_key_values=cache).logits.sum()
    with pytest.raises(NotImplementedError, match="no backward pass"):
        loss.backward()


def test_what_foveal_cannot_do_is_refused():
    _, ours = twins("llama", "cpu", attention_dropout=0.1)
    with pytest.raises(ValueError, match=r"dropout is 0\.1"):
        ours.train()(**prompts(5))
    forward, rows = transformers.AttentionInterface()["foveal"], torch.ones(1, 1, 9, 8)
    with pytest.raises(ValueError, match="block_indices"):
        forward(None, rows, rows, rows, None, block_indices=torch.zeros(1))
    with pytest.raises(ValueError, match="passes alibi_slopes"):
        forward(None, rows, rows, rows, None, alibi_slopes=torch.ones(1))
    with pytest.raises(ValueError, match="dtype is 'q3_0'"):
        foveal.transformers.Cache(dtype="q3_0")
    with pytest.raises(ValueError, match="tpu"):
        foveal.transformers.register("tpu")

    cache = foveal.transformers.Cache()
    ours.eval()(**prompts(5), past_key_values=cache)
    with pytest.raises(ValueError, match="append"):
        ours(prompts(1, 1)["input_ids"], past_key_values=cache)
    with pytest.raises(NotImplementedError, match="read-only"):
        cache.layers[0].keys.zero_()
    with pytest.raises(NotImplementedError, match="read-only"):
        cache.layers[0].values = torch.zeros(1, 2, 3, 16)
    assert cache.get_seq_length() == 5


@pytest.mark.parametrize("family", FAMILIES)
def test_generate_batch_gives_each_prompt_the_tokens_of_generate(device, family):
    eager, model = twins(family, device, **FAMILIES[family])
    torch.manual_seed(2)
    sequences = [torch.randint(1, 101, (length,)).tolist() for length in (19, 3, 11)]
    settings = transformers.GenerationConfig(max_new_tokens=6, do_sample=False, eos_token_id=-1)
    # So few tokens a step that prompts are cut, and meet other sequences' decode steps.
    batching = transformers.ContinuousBatchingConfig(
        block_size=8, num_blocks=64, max_batch_tokens=12
    )
    results = model.generate_batch(sequences, settings, batching, progress_bar=False)
    found = {tuple(result.prompt_ids): result.generated_tokens for result in results.values()}
    for sequence in sequences:
        expected, _ = generated(eager, {"input_ids": torch.tensor([sequence])})
        assert found[tuple(sequence)] == expected[0, len(sequence) :].tolist()
    assert model.config._attn_implementation == "foveal"
