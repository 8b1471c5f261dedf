"""What today's exporters write, against ONNX Runtime's CPU provider."""

import itertools
import json
import subprocess
import sys
from pathlib import Path

import foveal
import ml_dtypes
import numpy as np
import pytest
from foveal.onnxruntime import register
from onnx_support import HEAD_DIM, HEADS, KV_HEADS, split_heads
from support import rms_normed, rotary_tables
from test_onnx_oracles import run_onnx_runtime

pytestmark = pytest.mark.wide

GROUPED = "GroupQueryAttention"
ROTARY = {"num_heads": HEADS, "kv_num_heads": KV_HEADS, "do_rotary": 1}


def new_rows(random, batch, tokens):
    heads = {"query": HEADS, "key": KV_HEADS, "value": KV_HEADS}
    rows = {
        name: random.standard_normal((batch, tokens, count * HEAD_DIM), np.float32)
        for name, count in heads.items()
    }
    cos, sin = (table.astype(np.float32) for table in rotary_tables(128, HEAD_DIM // 2))
    return {**rows, "cos_cache": cos, "sin_cache": sin}


def with_lengths(inputs, past, lengths):
    total = max(*lengths, inputs["query"].shape[1])
    return {
        **inputs,
        "past_key": past[0],
        "past_value": past[1],
        "seqlens_k": np.int32(lengths) - 1,
        "total_sequence_length": np.array(total, np.int32),
    }


def by_each_way(device, inputs, attributes):
    """The function and the provider, each with the present in the past's place and apart."""
    copies = {name: array.copy() for name, array in inputs.items()}
    yield foveal.onnx.group_query_attention(**copies, **attributes, device=device)
    for shares_cache in [False, True] if device.info.name == "cpu" else [False]:
        yield run_onnx_runtime(GROUPED, inputs, attributes, shares_cache, device.info.name)


def assert_step(device, inputs, attributes, slots, tokens=None, expected=None, tolerance=2e-5):
    """Compares so many slots and tokens of each sequence, and returns the present."""
    expected = expected or run_onnx_runtime(GROUPED, inputs, attributes, False)
    for found in by_each_way(device, inputs, attributes):
        for sequence, count in enumerate(slots):
            real = slice(None if tokens is None else tokens[sequence])
            np.testing.assert_allclose(
                found[0][sequence, real], expected[0][sequence, real], atol=tolerance
            )
            for ours, theirs in zip(found[1:], expected[1:], strict=True):
                np.testing.assert_allclose(
                    ours[sequence, :, :count], theirs[sequence, :, :count], atol=2e-5, strict=True
                )
    return expected[1:]


@pytest.mark.parametrize("capacity", [6, 9])
def test_a_sliding_window_cache_over_steps_of_every_size(device, capacity):
    random, window, length = np.random.default_rng(0), 6, 0
    attributes = {**ROTARY, "local_window_size": window, "sliding_window_cache": 1}
    past = np.zeros((2, 1, KV_HEADS, capacity, HEAD_DIM), np.float32)
    for tokens in [11, 1, 1, 1, 1, 2, 3, 14, 1]:
        length += tokens
        held = length - -(-max(length - capacity, 0) // (capacity - 5)) * (capacity - 5)
        inputs = with_lengths(new_rows(random, 1, tokens), past, [length])
        past = assert_step(device, inputs, attributes, [held])


@pytest.mark.parametrize("slides", [False, True])
def test_padded_chunks_of_a_batch(device, slides):
    random, lengths = np.random.default_rng(0), np.zeros(3, int)
    attributes = {**ROTARY, "local_window_size": 6, "sliding_window_cache": int(slides)}
    past = np.zeros((2, 3, KV_HEADS, 6 if slides else 40, HEAD_DIM), np.float32)
    for counts in [[4, 2, 3], [4, 0, 1], [1, 4, 4], [0, 1, 1]]:
        lengths += counts
        inputs = with_lengths(new_rows(random, 3, 4), past, lengths)
        inputs["query_seqlens"] = np.int32(counts)
        past = assert_step(
            device, inputs, attributes, np.minimum(lengths, past[0].shape[2]), counts
        )


def test_bidirectional_attention(device):
    past = np.zeros((2, 2, KV_HEADS, 9, HEAD_DIM), np.float32)
    inputs = with_lengths(new_rows(np.random.default_rng(0), 2, 7), past, [7, 7])
    assert_step(device, inputs, {**ROTARY, "causal": 0}, [7, 7])


def test_norms_are_those_of_separate_nodes(device):
    """ONNX Runtime has them only on GPUs."""
    random = np.random.default_rng(0)
    past = random.standard_normal((2, 2, KV_HEADS, 20, HEAD_DIM), np.float32)
    inputs = with_lengths(new_rows(random, 2, 1), past, [13, 6])
    normed, weights = dict(inputs), {}
    for name, eps in (("query", 0.5), ("key", 0.1)):
        weight = weights[f"{name[0]}_norm_weight"] = random.random(HEAD_DIM, np.float32)
        rows = rms_normed(split_heads(inputs[name]), foveal.RmsNorm(weight, eps))
        normed[name] = rows.swapaxes(1, 2).reshape(2, 1, -1).astype(np.float32)
    expected = run_onnx_runtime(GROUPED, normed, ROTARY, False)
    attributes = {**ROTARY, "qk_norm_epsilon": 0.5, "k_norm_epsilon": 0.1}
    assert_step(device, {**inputs, **weights}, attributes, [13, 6], expected=expected)


def quantized_step(bits, kind, past, tokens, length, random):
    shape = (1,) if kind == "PER_TENSOR" else (1, KV_HEADS, 1, HEAD_DIM)
    scales = np.random.default_rng(1).uniform(2, 4, (2, *shape)).astype(np.float32) / 2 ** (
        bits - 1
    )
    inputs = with_lengths(new_rows(random, 1, tokens), past, [length])
    attributes = {**ROTARY, "k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": bits}
    return {**inputs, "k_scale": scales[0], "v_scale": scales[1]}, attributes


@pytest.mark.parametrize("slides", [False, True])
@pytest.mark.parametrize(
    ("bits", "kind"), list(itertools.product([8, 4], ["PER_TENSOR", "PER_CHANNEL"]))
)
def test_a_cache_of_integers(device, bits, kind, slides):
    random, length, slots = np.random.default_rng(0), 0, 8 if slides else 24
    dtype = np.int8 if bits == 8 else np.uint8
    past = np.zeros((2, 1, KV_HEADS, slots, HEAD_DIM * bits // 8), dtype)
    for tokens in [12, 1, 3]:
        length += tokens
        inputs, attributes = quantized_step(bits, kind, past, tokens, length, random)
        if slides:
            attributes.update(local_window_size=8, sliding_window_cache=1)
        # The matrix units take the queries as f16.
        past = assert_step(device, inputs, attributes, [min(length, slots)], tolerance=4e-3)


@pytest.mark.parametrize("kind", ["PER_TENSOR", "PER_CHANNEL"])
def test_an_fp8_cache_is_a_float_one_of_its_values(device, kind):
    random, fp8 = np.random.default_rng(0), ml_dtypes.float8_e4m3fn
    past = (50 * random.standard_normal((2, 1, KV_HEADS, 9, HEAD_DIM))).astype(fp8)
    inputs, attributes = quantized_step(8, kind, past, 1, 10, random)
    output, *present = foveal.onnx.group_query_attention(**inputs, **attributes, device=device)

    scales = [inputs.pop(name) for name in ("k_scale", "v_scale")]
    new_value = (split_heads(inputs["value"]) / scales[1]).astype(fp8)
    np.testing.assert_array_equal(present[1], np.concatenate([past[1], new_value], axis=2))
    values = [
        codes.astype(np.float32) * scale for codes, scale in zip(present, scales, strict=True)
    ]
    inputs.update(key=inputs["key"][:, :0], value=inputs["value"][:, :0])
    inputs.update(past_key=values[0], past_value=values[1])
    expected, *_ = foveal.onnx.group_query_attention(**inputs, **ROTARY, device="cpu")
    np.testing.assert_allclose(output, expected, atol=4e-3)


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize("tokens", [1, 7])  # The longer step needs more keys than the cache holds.
@pytest.mark.parametrize("spoiled", ["key", "position_ids"])
def test_a_refused_step_evicts_nothing(device, spoiled, tokens, on_device):
    random = np.random.default_rng(0)
    past = random.integers(-99, 99, (2, 1, KV_HEADS, 8, HEAD_DIM), np.int8)
    inputs, attributes = quantized_step(8, "PER_TENSOR", past.copy(), tokens, 8 + tokens, random)
    attributes.update(local_window_size=4, sliding_window_cache=1)
    expected = run_onnx_runtime(GROUPED, inputs, attributes, False)
    caches = ("past_key", "past_value")
    if on_device:
        inputs |= {name: foveal.Tensor(inputs[name], device) for name in caches}
    bad, cause = {
        "key": (inputs["key"] * np.nan, "NaN or infinite"),
        "position_ids": (foveal.Tensor(np.full((1, tokens), 500, np.int32), device), "position"),
    }[spoiled]
    with pytest.raises(ValueError, match=cause):
        foveal.onnx.group_query_attention(**{**inputs, spoiled: bad}, **attributes, device=device)
    np.testing.assert_array_equal([np.asarray(inputs[name]) for name in caches], past)

    output, *_ = foveal.onnx.group_query_attention(**inputs, **attributes, device=device)
    np.testing.assert_allclose(output, expected[0], atol=4e-3)


@pytest.mark.parametrize("name", ["key", "value"])
def test_a_cache_of_integers_refuses_a_nan(device, name):
    past = np.zeros((2, 1, KV_HEADS, 8, HEAD_DIM), np.int8)
    inputs, attributes = quantized_step(8, "PER_TENSOR", past, 1, 5, np.random.default_rng(0))
    inputs[name][0, 0, 3] = np.nan
    with pytest.raises(ValueError, match="NaN or infinite, which a cache of integers"):
        foveal.onnx.group_query_attention(**inputs, **attributes, device=device)


@pytest.mark.parametrize("seed", range(12))
def test_multi_head_attention(device, seed):
    random = np.random.default_rng(seed)
    past = int(random.choice([0, 5]))
    queries, keys = 3, 3 if past or seed % 2 else 7

    def normal(*shape):
        return random.standard_normal(shape, np.float32)

    total, channels = past + keys, HEADS * HEAD_DIM
    inputs = {"query": normal(2, queries, channels)}
    inputs |= {name: normal(2, keys, channels) for name in ("key", "value")}
    paddings = [random.integers(1, total + 1, 2), random.integers(0, 2, (2, total))]
    optional = {
        "bias": normal(3 * channels),
        "attention_bias": normal(random.choice([1, 2]), random.choice([1, HEADS]), queries, total),
        "key_padding_mask": paddings[random.integers(2)].astype(np.int32),
    }
    inputs |= {name: x for name, x in optional.items() if random.integers(2)}
    if past:
        inputs |= {name: normal(2, HEADS, past, HEAD_DIM) for name in ("past_key", "past_value")}
    attributes = {"num_heads": HEADS, "unidirectional": seed % 2, "mask_filter_value": -20.0}
    arguments = ("MultiHeadAttention", inputs, attributes, False)
    expected = run_onnx_runtime(*arguments)
    for found in [
        foveal.onnx.multi_head_attention(**inputs, **attributes, device=device),
        run_onnx_runtime(*arguments, device.info.name),
    ]:
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=2e-5, strict=True)


def exported(folder, family, provider, **settings):
    """A small seeded model, as onnxruntime-genai's builder writes it by default."""
    import torch
    import transformers
    from test_transformers import SIZES

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **{**SIZES, "eos_token_id": 1, **settings})
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    model.eval().save_pretrained(folder / "source")
    words = ["-i", folder / "source", "-o", folder / provider, "-c", folder, "-p", "fp32"]
    # torch comes first, as it needs a newer C++ library than the builder would load.
    builder = "onnxruntime_genai.models.builder"
    script = f"import torch, runpy; runpy.run_module({builder!r}, {{}}, '__main__')"
    command = [sys.executable, "-c", script, *words, "-e", provider]
    # It writes the model before it misses the tokenizer.
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (folder / provider / "model.onnx").exists(), ended.stderr
    return model, folder / provider / "model.onnx"


@pytest.mark.parametrize(
    ("family", "provider", "settings", "mark"),
    [
        (
            "gemma2",
            "cpu",
            {"sliding_window": 6, "query_pre_attn_scalar": 16},
            b"sliding_window_cache",
        ),
        ("qwen3", "webgpu", {}, b"qk_norm_epsilon"),
    ],
)
def test_an_export_runs_on_foveal_and_gives_transformers_logits(
    family, provider, settings, mark, tmp_path
):
    import onnxruntime
    import torch

    model, path = exported(tmp_path, family, provider, **settings)
    assert mark in path.read_bytes()
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = onnxruntime.InferenceSession(path, register(options, device="cpu"))
    tokens = np.random.default_rng(0).integers(2, 101, (1, 14))
    with torch.no_grad():
        expected = model(torch.from_numpy(tokens)).logits.numpy()

    names = [given.name for given in session.get_inputs() if given.name.startswith("past")]
    slides = {name: mark.startswith(b"sliding") and ".0." in name for name in names}
    cache = {name: np.zeros((1, 2, 8 * slides[name], 16), np.float32) for name in names}
    for first, end in itertools.pairwise([0, 9, 10, 11, 12, 13, 14]):
        inputs = {"input_ids": tokens[:, first:end], "attention_mask": np.ones((1, end), np.int64)}
        present = [name.replace("past_key_values", "present") for name in names]
        logits, *caches = session.run(["logits", *present], inputs | cache)
        cache = dict(zip(names, caches, strict=True))
        np.testing.assert_allclose(logits, expected[:, first:end], atol=2e-3)
    events = json.loads(Path(session.end_profiling()).read_text())
    nodes = [event["args"] for event in events if event["name"].endswith("_kernel_time")]
    providers = {node["provider"] for node in nodes if node["op_name"] == GROUPED}
    assert providers == {"FovealExecutionProvider"}
