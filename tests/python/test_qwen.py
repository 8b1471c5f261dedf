"""`QwenSparseLayer` against the operations that it is made of."""

import foveal
import numpy as np
import pytest
from support import hadamard_rotated, rotary_tables

BATCH, CAPACITY, BUDGET = 2, 70, 16
RANDOM = np.random.default_rng(0)
NORMS = {
    name: foveal.RmsNorm(1 + 0.1 * RANDOM.standard_normal(size))
    for name, size in (("q_norm", 64), ("k_norm", 64), ("index_q_norm", 128), ("index_k_norm", 128))
}
ROTARY = foveal.Rotary(*rotary_tables(CAPACITY, 16))


def random_inputs(tokens, seed):
    """With their tokens on the axis before the last."""
    random = np.random.default_rng(seed)
    shapes = {"q": (4, 64), "k": (2, 64), "v": (2, 64), "index_q": (4, 128), "index_k": (128,)}
    shapes["gate"] = shapes["q"]
    return {
        name: random.standard_normal((BATCH, *shape[:-1], tokens, shape[-1])).astype(np.float16)
        for name, shape in shapes.items()
    }


def part(inputs, begin, end):
    return {name: rows[..., begin:end, :] for name, rows in inputs.items()}


def new_layer(device, **options):
    options = {"budget": BUDGET, "rotary": ROTARY, **NORMS, **options}
    return foveal.QwenSparseLayer(BATCH, 2, CAPACITY, 64, device=device, **options)


def by_operations(device, inputs, dtype="float16", fill_budget=False, first_step=1):
    on_device = {"rotary": ROTARY, "device": device}
    index_q = inputs["index_q"].astype(np.float32)
    indices = foveal.select(
        foveal.norm_rotary(index_q, norm=NORMS["index_q_norm"], **on_device),
        foveal.pool(inputs["index_k"], 4, norm=NORMS["index_k_norm"], **on_device),
        budget=BUDGET,
        block_size=4,
        kv_lengths=[index_q.shape[2]] * BATCH,
        fill_budget=fill_budget,
        device=device,
    )
    k = foveal.norm_rotary(inputs["k"].astype(np.float32), norm=NORMS["k_norm"], **on_device)
    q = foveal.norm_rotary(inputs["q"].astype(np.float32), norm=NORMS["q_norm"], **on_device)
    caches = [np.zeros(k.shape, dtype) for _ in "kv"]
    if dtype == "int8":
        caches = [foveal.Int8(x, np.zeros((*x.shape[:3], 1), np.float16)) for x in caches]
        center = np.median(k[:, :, : min(first_step, 32)], axis=2, keepdims=True)
        q, k = hadamard_rotated(q), hadamard_rotated(k - center)
    foveal.append(k, inputs["v"], *caches, device=device)
    options = {"indices": indices, "gate": inputs["gate"], "device": device}
    return foveal.attention(q, *caches, **options), indices


def assert_same(found, expected, tokens):
    np.testing.assert_array_equal(found[1], expected[1][:, :, tokens])
    np.testing.assert_allclose(found[0], expected[0][:, :, tokens], atol=2e-3)


@pytest.mark.parametrize("options", [{}, {"dtype": "int8", "fill_budget": True}])
def test_chunks_single_tokens_and_roll_backs_equal_one_pass(device, options):
    inputs, wrong_guesses = random_inputs(CAPACITY, 1), random_inputs(7, 2)
    expected = by_operations(device, inputs, **options)
    layer = new_layer(device, **options)
    begin = 0
    for end in (1, 3, 4, 33, 34, 35, 36, 37, 62, 70):
        if end in (35, 36, 37, 62):
            layer.step(**wrong_guesses)
            layer.truncate(begin)
        found = layer.step(**part(inputs, begin, end), return_indices=True)
        assert_same(found, expected, slice(begin, end))
        begin = end
    assert layer.lengths.tolist() == [CAPACITY] * BATCH


@pytest.mark.parametrize("first_step", [4, 33])
def test_the_centre_of_quantised_keys_is_the_median_of_the_first_step(device, first_step):
    inputs = random_inputs(40, 8)
    expected = by_operations(device, inputs, "int8", first_step=first_step)
    layer = new_layer(device, dtype="int8")
    layer.step(**random_inputs(5, 9))
    layer.truncate(0)
    for tokens in (slice(0, first_step), slice(first_step, 40)):
        found = layer.step(**part(inputs, tokens.start, tokens.stop), return_indices=True)
        assert_same(found, expected, tokens)


@pytest.mark.parametrize("dtype", ["int8", "q8_0"])
@pytest.mark.parametrize("outlier", ["bias", "spread"])
def test_quantised_keys_with_outliers_stay_accurate(device, dtype, outlier):
    inputs = {name: rows.astype(np.float32) for name, rows in random_inputs(64, 10).items()}
    if outlier == "bias":
        inputs["k"][..., 3] += 400
    else:
        inputs["k"][..., 3] *= 30
        inputs["q"][..., 3] /= 30

    def outputs(dtype):
        layer = foveal.QwenSparseLayer(BATCH, 2, CAPACITY, 64, dtype=dtype, device=device)
        tensors = {name: foveal.Tensor(rows, device) for name, rows in inputs.items()}
        replayed = layer.record(**tensors)().numpy()
        # The second sequence starts a step after the first.
        layer.truncate([20, 0])
        later = {
            name: np.stack([x[0, ..., 20:, :], x[1, ..., :44, :]]) for name, x in inputs.items()
        }
        return replayed, layer.step(**later, new_lengths=[44, 30])[:, :, :30]

    for found, expected in zip(outputs(dtype), outputs("float32"), strict=True):
        errors = np.linalg.norm(found - expected, axis=-1) / np.linalg.norm(expected, axis=-1)
        assert np.median(errors, axis=(1, 2)).max() < 0.02


def test_sequences_of_different_lengths(device):
    inputs = random_inputs(41, 3)
    expected, _ = by_operations(device, inputs)
    layer = new_layer(device)
    first = layer.step(**part(inputs, 0, 40), new_lengths=[40, 26])
    assert not first[1, :, 26:].any()
    step = {name: np.stack([x[0, ..., 40:, :], x[1, ..., 26:27, :]]) for name, x in inputs.items()}
    np.testing.assert_allclose(
        layer.step(**step)[:, :, 0], expected[[0, 1], :, [40, 26]], atol=2e-3
    )


def test_a_budget_past_the_capacity_takes_every_key_and_no_more_memory(device):
    inputs = random_inputs(CAPACITY, 7)
    expected, indices = new_layer(device, budget=100).step(**inputs, return_indices=True)
    assert sorted(indices[0, 0, -1])[-CAPACITY:] == list(range(CAPACITY))
    # Lists of this length would take 140 GiB.
    found = new_layer(device, budget=2**28 - 4).step(**inputs)
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_a_step_without_tokens_pools_nothing(device):
    inputs = random_inputs(29, 6)
    weight = foveal.Tensor(NORMS["index_k_norm"].weight.astype(np.float32), device)
    layer = new_layer(device, index_k_norm=foveal.RmsNorm(weight))
    layer.step(**part(inputs, 0, 28))
    weight.write(1e3 * np.sign(inputs["index_q"][0, 0, 28]).astype(np.float32))
    assert layer.step(**part(inputs, 28, 28)).shape == (BATCH, 4, 0, 64)
    found = layer.step(**part(inputs, 28, 29), return_indices=True)
    assert_same(found, by_operations(device, inputs), slice(28, 29))


def test_a_recorded_step_is_replayed_as_the_cache_grows_and_shrinks(device):
    inputs = random_inputs(CAPACITY, 4)
    expected, _ = by_operations(device, inputs)
    layer = new_layer(device)
    tensors = {name: foveal.Tensor(rows, device) for name, rows in part(inputs, 0, 1).items()}
    replay = layer.record(**tensors)

    def replay_token(token):
        for name, rows in part(inputs, token, token + 1).items():
            tensors[name].write(rows)
        np.testing.assert_allclose(replay().numpy()[:, :, 0], expected[:, :, token], atol=2e-3)

    replay_token(0)
    layer.step(**part(inputs, 1, 64))
    for token in range(64, CAPACITY):
        replay_token(token)
    with pytest.raises(ValueError, match="would pass the capacity of 70"):
        replay()
    layer.truncate(23)
    replay_token(23)


def test_a_refused_call_changes_nothing(device):
    inputs = random_inputs(40, 5)
    layer = new_layer(device)
    layer.step(**part(inputs, 0, 39))
    last = part(inputs, 39, 40)
    for change, words in [
        (inputs, "sequence 0 has 39 keys, and 40 more would pass the capacity of 70"),
        ({"index_k": inputs["index_k"]}, r"index_k has the shape \[2, 40, 128\]"),
        ({"gate": last["k"]}, "gate has the shape"),
        ({"v": None}, "v is missing"),
        ({"new_lengths": [1, 2]}, r"new_lengths\[1\] is 2"),
    ]:
        with pytest.raises(ValueError, match=words):
            layer.step(**{**last, **change})
    with pytest.raises(ValueError, match=r"lengths\[0\] is 40, outside the range 0 to 39"):
        layer.truncate(40)
    with pytest.raises(ValueError, match="q must be a foveal"):
        layer.record(**last)
    found = layer.step(**last, return_indices=True)
    assert_same(found, by_operations(device, inputs), slice(39, 40))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"budget": 18}, "budget is 18, which is no multiple"),
        ({"index_head_dim": 1025}, "head size of 1025"),
        ({"index_dtype": "int8"}, "raw_index_cache is i8"),
        ({"q_norm": np.ones(64)}, "q_norm is a ndarray"),
    ],
)
def test_bad_options_are_named(device, options, words):
    with pytest.raises(ValueError, match=words):
        new_layer(device, **options)
