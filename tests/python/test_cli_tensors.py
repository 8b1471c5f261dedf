"""Nothing that the command line is given goes unused without a word."""

import json
import random

import numpy as np
import pytest
from safetensors.numpy import save_file
from support import assert_attention, foveal_command, listed_keys, random_qkv

Q, K, V = random_qkv(head_dim=16)
QKV = {"q": Q, "k": K, "v": V}
MASK = np.random.default_rng(1).random((5, 37)) < 0.5
LAYOUT = {"row_offsets": np.int32([[0, 1, 2, 4]]), "columns": np.int32([[0, 1, 0, 2]])}


def run_on(folder, tensors, *arguments):
    save_file(tensors, folder / "in.safetensors")
    files = ("in.safetensors", "-o", "out.npy")
    return foveal_command("run", *files, "--device", "cpu", *arguments, cwd=folder)


def assert_result(folder, result, **options):
    assert result.returncode == 0, result.stderr
    assert_attention(np.load(folder / "out.npy"), Q, K, V, **options)


@pytest.mark.parametrize(
    ("name", "tensor", "option"),
    [
        ("attn_mask", MASK, "mask"),
        ("Mask", MASK, "mask"),
        ("attention_mask", MASK, "mask"),
        ("attention_bias", np.float32(MASK) * 3, "mask"),
        ("query_offset", np.int64([3, 9]), "query_offset"),
        ("query_offset", np.array(3), "query_offset"),
        ("cache_seqlens", np.int32([9, 30]), "kv_lengths"),
        ("nonpad_kv_seqlen", np.int64([9, 30]), "kv_lengths"),
        ("seqused_q", np.int32([2, 5]), "q_lengths"),
        ("head_sink", np.float32([1, 2, 3, 4]), "sinks"),
        ("alibiSlopes", np.float32([1, 0.5, 0.25, 0.125]), "alibi_slopes"),
    ],
)
def test_usual_spellings_are_read_in_any_case(tmp_path, name, tensor, option):
    generator = random.Random(name)
    names = generator.choice(["QKV", ("query", "key", "value"), ("q", "k_cache", "v_cache")])
    for spelling in (name, generator.choice([str.upper, str.title])(name)):
        tensors = {**dict(zip(names, (Q, K, V), strict=True)), spelling: tensor}
        result = run_on(tmp_path, tensors, "--causal")
        assert_result(tmp_path, result, causal=True, **{option: tensor})
        assert result.stderr == ""


def test_a_block_table_is_read(tmp_path):
    k, v = (np.pad(rows[::-1], [(0, 0), (0, 0), (0, 64 - 37), (0, 0)]) for rows in (K, V))
    tensors = {"q": Q, "k": k, "v": v, "kv_lengths": np.int32([37])}
    assert_result(tmp_path, run_on(tmp_path, {**tensors, "block_table": np.int32([[1], [0]])}))


@pytest.mark.parametrize(
    ("more", "arguments", "words"),
    [
        ({"mask": MASK, "attn_mask": ~MASK}, (), '"attn_mask" and "mask" are both names for mask'),
        ({"Q": Q}, (), '"Q" and "q" are both names for q; choose one with --q'),
        (LAYOUT, (), "row_offsets is given, but --block-size is not"),
        ({"block_col_indices": LAYOUT["columns"]}, (), "--block-size is not"),
        ({"query_offsets": np.int32([3, 9])}, ("--query-offset", 0), "--query-offset is given"),
        ({"attention_mask": np.ones((2, 37), np.float32)}, (), "may be a tokenizer's"),
        ({}, ("--mask", ""), '--mask: "" names nothing'),
        ({}, ("--ignore", "mask"), '--ignore is "mask"'),
        ({}, ("--out-dtype", "f16", "--out-dtype", "f32"), "--out-dtype"),
    ],
)
def test_what_is_ambiguous_is_refused(tmp_path, more, arguments, words):
    result = run_on(tmp_path, {**QKV, **more}, *arguments)
    assert result.returncode == 2
    assert words in result.stderr
    assert not (tmp_path / "out.npy").exists()


def test_every_unused_tensor_is_named(tmp_path):
    others = {f"layer.{number}.mask": MASK for number in range(30)} | {"mask": ~MASK}
    result = run_on(tmp_path, {**QKV, **others, "attn_mask": MASK}, "--mask", "attn_mask", "--json")
    assert_result(tmp_path, result, mask=MASK)
    assert json.loads(result.stdout)["unused"] == sorted(others)
    assert all(f'"{name}" is not used' in result.stderr for name in others)


def test_a_layout_is_used_or_left_out_on_request(tmp_path):
    listed = listed_keys(np.bool_([[[1, 0, 0], [0, 1, 0], [1, 0, 1]]]), 16, 4, range(32, 37), 37)
    assert_result(tmp_path, run_on(tmp_path, QKV | LAYOUT, "--block-size", 16), mask=listed)
    dense = run_on(tmp_path, QKV | LAYOUT, "--ignore", "row_offsets", "--ignore", "columns")
    assert_result(tmp_path, dense)
    assert dense.stderr == ""


@pytest.mark.parametrize(
    "arguments",
    [
        ("--workload", "decode-1k", "--workload", "decode-32k"),
        ("--dtype", "f16", "--dtype", "i8"),
        ("--svg", ""),
    ],
)
def test_plan_drops_no_option(arguments):
    result = foveal_command("plan", "--profile", "amd", *arguments)
    assert result.returncode == 2
    assert arguments[0] in result.stderr
