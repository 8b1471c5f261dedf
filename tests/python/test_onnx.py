"""ONNX's operators against float64, and what they refuse."""

from dataclasses import replace
from functools import partial

import foveal
import ml_dtypes
import numpy as np
import pytest
from onnx_support import grouped_step, sparse_step
from support import BFLOAT16, assert_attention, random_qkv

PHASES = ["prompt", "chunk", "decode"]


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize(("is_packed", "rotary"), [(True, "halves"), (False, None)])
def test_sparse_attention_with_padding_empty_rows_and_blocks_above_the_diagonal(
    device, phase, is_packed, rotary
):
    step = sparse_step(1, np.float16, phase, is_packed, rotary)
    step.assert_right(step.run(device))
    step.assert_right(step.run(None, partial(foveal.Tensor, device=device)))


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize("past", ["roomy", "tight", "absent"])
def test_group_query_attention_with_every_kind_of_past(device, phase, past):
    for seed in range(4):
        step = grouped_step(seed, np.float16, phase, seed % 2, "interleaved", past)
        step.assert_right(
            step.run(device, partial(foveal.Tensor, device=device) if seed % 2 else np.copy)
        )


@pytest.mark.wide
@pytest.mark.parametrize("phase", PHASES)
def test_bf16_which_onnx_runtime_lacks_on_a_cpu(device, phase):
    for make in (sparse_step, grouped_step):
        step = make(2, BFLOAT16, phase, True, "halves")
        step.assert_right(step.run(device))


def test_a_roomy_past_is_the_present(device):
    step = grouped_step(0, np.float16, "decode", False, None)
    _, *present = foveal.onnx.group_query_attention(**step.inputs, **step.attributes, device=device)
    assert present[0] is step.inputs["past_key"]
    assert present[1] is step.inputs["past_value"]


def changed(step, name, value):
    if name in step.attributes or not isinstance(value, np.ndarray):
        return replace(step, attributes={**step.attributes, name: value})
    return replace(step, inputs={**step.inputs, name: value})


SPARSE = sparse_step(3, np.float16, "decode", False, "halves")
GROUPED = grouped_step(0, np.float16, "chunk", True, "halves")


@pytest.mark.parametrize("is_on_device", [False, True])
@pytest.mark.parametrize(
    ("step", "name", "value"),
    [
        (SPARSE, "key_total_sequence_lengths", -1),
        (SPARSE, "key_total_sequence_lengths", 0),
        (SPARSE, "key_total_sequence_lengths", 161),
        (GROUPED, "seqlens_k", 0),
        (GROUPED, "seqlens_k", 2**31 - 1),
    ],
)
def test_a_bad_length_is_named_and_writes_nothing(device, step, name, value, is_on_device):
    bad = changed(step, name, np.full(3, value, np.int32))
    given = []

    def convert(array):
        given.append(foveal.Tensor(array, device) if is_on_device else array.copy())
        return given[-1]

    with pytest.raises(ValueError, match=name):
        bad.run(device, convert)
    for before, after in zip(bad.inputs.values(), given, strict=True):
        np.testing.assert_array_equal(np.asarray(after), before)
    step.assert_right(step.run(device))


@pytest.mark.parametrize("is_on_device", [False, True])
def test_bad_blocks_and_positions_are_errors_wherever_they_are(device, is_on_device):
    convert = partial(foveal.Tensor, device=device) if is_on_device else np.copy
    columns = np.full_like(SPARSE.inputs["block_col_indices"], 10)
    with pytest.raises(ValueError, match=r"block_col_indices\[0, 0\] is 10|lists a column"):
        changed(SPARSE, "block_col_indices", columns).run(device, convert)
    for position in (-1, 256, 2**32 + 5):
        with pytest.raises(ValueError, match="position"):
            changed(GROUPED, "position_ids", np.full((3, GROUPED.tokens), position)).run(
                device, convert
            )


def test_a_bad_position_on_the_host_writes_nothing_though_the_lengths_are_on_the_device(device):
    inputs = {name: foveal.Tensor(array, device) for name, array in GROUPED.inputs.items()}
    inputs["position_ids"] = np.zeros((3, GROUPED.tokens), np.int64)
    inputs["position_ids"][1, 1] = 256
    with pytest.raises(ValueError, match="token 1 of sequence 1 is at position 256"):
        foveal.onnx.group_query_attention(**inputs, **GROUPED.attributes)
    np.testing.assert_array_equal(inputs["past_key"], GROUPED.inputs["past_key"])


@pytest.mark.parametrize(
    ("step", "name", "value", "words"),
    [
        (SPARSE, "sparse_block_size", 8, "sparse_block_size is 8"),
        (SPARSE, "kv_num_heads", 3, "kv_num_heads is 3, which does not divide"),
        (SPARSE, "total_sequence_length", np.array([161]), "past_key has 160 slots"),
        (SPARSE, "value", np.zeros((3, 1, 32), np.float16), r"value has the shape \[3, 1, 32\]"),
        (
            SPARSE,
            "block_row_indices",
            np.zeros((3, 11), np.int32),
            "block_col_indices has the shape",
        ),
        (SPARSE, "softcap", 1.0, "softcap is not supported"),
        (GROUPED, "num_heads", 2, r"query has 256 channels, .* num_heads \+ 2 \* kv_num_heads = 6"),
        (GROUPED, "key", np.zeros((3, 1, 64), np.float16), "key and value go together"),
        (GROUPED, "local_window_size", 0, "local_window_size is 0"),
        (GROUPED, "k_scale", np.ones(1, np.float32), "k_quant_type is 'NONE', but with k_scale"),
        (GROUPED, "k_quant_type", "PER_TENSOR", "is 'PER_TENSOR', but without k_scale"),
        (GROUPED, "bogus", None, "bogus is not supported"),
        (GROUPED, "past_value", np.zeros((3, 2, 160, 32), np.float32), "must have one dtype"),
        (GROUPED, "qk_output", 1, "qk_output = 1 is not supported"),
        (GROUPED, "kv_cache_bit_width", 4, "kv_cache_bit_width is 4, but must be"),
        (GROUPED, "query_seqlens", np.int32([1, 99, 1]), r"query_seqlens\[1\] is 99"),
        (GROUPED, "q_norm_weight", np.ones(32), "q_norm_weight and k_norm_weight go together"),
    ],
)
def test_what_is_wrong_or_not_supported_is_named(device, step, name, value, words):
    with pytest.raises(ValueError, match=words):
        changed(step, name, value).run(device)


@pytest.mark.parametrize("is_on_device", [False, True])
def test_attention_aligns_by_nonpad_kv_seqlen_as_the_erratum_says(device, is_on_device):
    q, k, v = random_qkv(batch=3)
    lengths, mask = np.array([37, 20, 3]), np.ones((5, 30), bool)
    inputs = [foveal.Tensor(x, device) if is_on_device else x for x in (q, k, v, mask, lengths)]
    y, *_ = foveal.onnx.attention(*inputs[:4], None, None, inputs[4], is_causal=1, device=device)
    assert_attention(
        np.asarray(y), q, k, v, causal=True, kv_lengths=lengths, mask=np.arange(37) < 30
    )
    assert not np.asarray(y)[2, :, :2].any()

    too_long = np.array([37, 2**32 + 1, 3])
    inputs[4] = foveal.Tensor(too_long, device) if is_on_device else too_long
    with pytest.raises(ValueError, match="nonpad_kv_seqlen"):
        foveal.onnx.attention(*inputs[:4], nonpad_kv_seqlen=inputs[4], device=device)


def test_attention_on_three_axes_with_a_past_and_a_dtype_of_its_own_for_v(device):
    q, k, v = random_qkv()
    v = v.astype(np.float32)
    hidden = [
        foveal.Tensor(x[:, :, -5:].swapaxes(1, 2).reshape(2, 5, -1), device) for x in (q, k, v)
    ]
    attend = partial(foveal.onnx.attention, *hidden, q_num_heads=4, kv_num_heads=2, is_causal=1)
    y, present_key, present_value = attend(past_key=k[:, :, :-5], past_value=v[:, :, :-5])
    assert_attention(y.numpy().reshape(2, 5, 4, 64).swapaxes(1, 2), q, k, v, causal=True)
    np.testing.assert_array_equal(present_key, k)
    np.testing.assert_array_equal(present_value, v)
    np.testing.assert_array_equal(attend()[1], k[:, :, -5:])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"qk_matmul_output_mode": 3}, "qk_matmul_output_mode = 3 is not supported"),
        ({"qk_matmul_output": True}, "qk_matmul_output = True is not supported"),
        ({"softmax_precision": 11}, "softmax_precision = 11 is not supported"),
        ({"q_num_heads": 3}, "q_num_heads is 3, but Q has 4 heads"),
        ({"attn_mask": np.ones((5, 38), bool)}, "attn_mask has the shape"),
        ({"past_value": np.ones((2, 2, 1, 64), np.float16)}, "past_key and past_value go together"),
        (
            dict.fromkeys(["past_key", "past_value"], np.ones((2, 2, 1, 64), np.float32)),
            "one dtype",
        ),
        ({"past_key": np.ones((2, 2, 1, 64), np.float16)}, "past_key and past_value go together"),
    ],
)
def test_attention_names_what_it_refuses(device, options, words):
    with pytest.raises(ValueError, match=words):
        foveal.onnx.attention(*random_qkv(), **options, device=device)


def counting_values(keys, dtype=np.float16):
    """Row j is j, so a query of zeros gets the mean of the positions that it sees."""
    return np.ones((1, 1, keys, 64), dtype) * np.arange(keys, dtype=dtype)[:, None]


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16, np.float32, np.float64])
def test_only_minus_infinity_hides_a_key(device, dtype):
    lowest = ml_dtypes.finfo(dtype).min
    rows = [[lowest] * 6, [-np.inf] * 6, [-np.inf] * 4 + [lowest] * 2, [lowest] * 5 + [0]]
    mask, v = np.array(rows, dtype), counting_values(6)
    y, *_ = foveal.onnx.attention(0 * v[:, :, :4], np.ones_like(v), v, mask, device=device)
    assert y[0, 0, :, 0].tolist() == [2.5, 0, 4.5, 5]


def test_a_bias_of_the_lowest_value_hides_nothing(device):
    token, v = np.zeros((1, 1, 64), np.float16), counting_values(6)
    output, *_ = foveal.onnx.group_query_attention(
        query=token,
        key=token,
        value=token + 5,
        past_key=np.ones_like(v),
        past_value=v,
        seqlens_k=[5],
        total_sequence_length=6,
        attention_bias=np.full((1, 1, 1, 6), np.finfo(np.float32).min),
        num_heads=1,
        kv_num_heads=1,
        device=device,
    )
    assert np.all(output == 2.5)


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize("rotary", [None, "interleaved"])
def test_a_layer_without_new_keys_reads_the_cache_of_one_that_had_them(device, phase, rotary):
    step = grouped_step(1, np.float16, phase, False, rotary)
    expected = step.run(device)
    shared = {name: step.inputs[name][:, :0] for name in ("key", "value")}
    shared |= {"past_key": expected[1], "past_value": expected[2]}
    found = replace(step, inputs=step.inputs | shared).run(device)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)
