"""`foveal run`, on files as NumPy and the safetensors library write them."""

import json
import struct

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support import BFLOAT16, assert_attention, foveal_command, random_qkv, reference

NPY_INPUTS = ("--q", "q.npy", "--k", "k.npy", "--v", "v.npy")


def save_npy(folder, **arrays):
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)


def run(folder, *arguments):
    result = foveal_command("run", *arguments, cwd=folder)
    assert result.returncode == 0, result.stderr
    return result.stdout


def assert_refused(folder, words, *arguments):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = foveal_command("run", *arguments, cwd=folder)
    assert result.returncode == 2
    assert words in result.stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    "store",
    [np.asarray, np.asfortranarray, lambda x: x.astype(">f4"), lambda x: x.astype(np.float64)],
)
def test_npy_in_any_order_and_width(tmp_path, store):
    q, k, v = random_qkv(np.float32)
    save_npy(tmp_path, q=store(q), k=store(k), v=store(v))
    run(tmp_path, *NPY_INPUTS, "--causal", "-o", "out.npy", "--lse", "lse.npy")
    assert_attention(np.load(tmp_path / "out.npy"), q, k, v, causal=True)
    np.testing.assert_allclose(
        np.load(tmp_path / "lse.npy"), reference(q, k, v, causal=True)[1], atol=1e-5
    )


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_npy_of_later_versions_in_bf16(tmp_path, version):
    arrays = random_qkv(BFLOAT16)
    for name, array in zip("qkv", arrays, strict=True):
        with (tmp_path / f"{name}.npy").open("wb") as file:
            np.lib.format.write_array(file, array, version)
    run(tmp_path, *NPY_INPUTS, "-o", "out.npy")
    assert_attention(np.load(tmp_path / "out.npy").view(BFLOAT16), *arrays)


def test_token_major_layout(tmp_path):
    q, k, v = random_qkv()
    save_npy(tmp_path, q=q.swapaxes(1, 2), k=k.swapaxes(1, 2), v=v.swapaxes(1, 2))
    run(tmp_path, *NPY_INPUTS, "--layout", "BSHD", "--out-dtype", "f32", "-o", "out.npy")
    out = np.load(tmp_path / "out.npy")
    assert out.dtype == np.float32
    assert_attention(out.swapaxes(1, 2), q, k, v)


def test_ranges_factors_and_a_window_of_two_sides(tmp_path):
    q, k, v = random_qkv()
    tensors = {
        "key_ranges": np.int64([[[0, 33], [31, 37], [9, 9], [-4, 99], [35, 36]]]),
        "mask": np.linspace(-3, 3, 2 * 37, dtype=np.float16).reshape(1, 2, 1, 37),
        "mask_factors": np.float32([1, 0.5, 0.25, 2]),
    }
    save_file({"q": q, "k": k, "v": v, **tensors}, tmp_path / "in.safetensors")
    run(tmp_path, "in.safetensors", "--window-left=6", "--window-right=1", "-o", "out.npy")
    assert_attention(np.load(tmp_path / "out.npy"), q, k, v, window=(6, 1), **tensors)
    promise = ("in.safetensors", "--max-visible-keys=2", "-o", "other.npy")
    assert_refused(tmp_path, "more keys than max_visible_keys", *promise)


def test_packed_queries_and_keys(tmp_path):
    q, k, v = random_qkv(batch=1)
    rows = {name: x[0].swapaxes(0, 1).copy() for name, x in {"q": q, "k": k, "v": v}.items()}
    starts = {"q_starts": np.int32([0, 2, 5]), "kv_starts": np.int32([0, 30, 37])}
    save_file({**rows, **starts}, tmp_path / "in.safetensors")
    run(tmp_path, "in.safetensors", "-o", "out.npy")
    out = np.load(tmp_path / "out.npy").swapaxes(0, 1)[None]
    assert_attention(out[:, :, 2:], q[:, :, 2:], k[:, :, 30:], v[:, :, 30:])


def test_safetensors_with_metadata_options_and_other_tensors(tmp_path):
    q, k, v = random_qkv(BFLOAT16)
    tensors = {"sinks": np.float32([1, 2, 3, 4]), "kv_lengths": np.int64([9, 30])}
    stored = {"layer.0.query": q, "k": k, "v": v, "other": np.uint8([[[[[1]]]]]), **tensors}
    save_file(stored, tmp_path / "in.safetensors", metadata={"format": "pt", "note": "é {}"})
    mask = np.arange(37) % 3 != 0
    save_npy(tmp_path, mask=mask)
    options = {"scale": 0.1, "window": 7, "softcap": 5, "query_offset": 4}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    printed = run(
        tmp_path,
        "in.safetensors",
        "--q",
        "layer.0.query",
        "--mask",
        "mask.npy",
        "--causal",
        *flags,
        "-o",
        "out.safetensors",
        "--json",
    )
    assert json.loads(printed)["inputs"] == ["q", "k", "v", "mask", "sinks", "kv_lengths"]
    result = load_file(tmp_path / "out.safetensors")
    assert result["lse"].shape == q.shape[:3]
    assert_attention(result["out"], q, k, v, causal=True, mask=mask, **options, **tensors)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda data: b"", "truncated"),
        (lambda data: data[:40], "truncated: its header"),
        (lambda data: data[:-1], "truncated: its data"),
        (lambda data: data + b"x", "1 bytes more than its shape"),
        (lambda data: b"PK\3\4" + data, "zip archive"),
        (lambda data: b"1,2,3\n" * 9, "no .npy file"),
        (lambda data: data.replace(b"<f2", b"<c8"), 'dtype is "<c8"'),
        (lambda data: data.replace(b"'shape'", b"'shope'"), "no 'shape'"),
        (lambda data: data.replace(b"(2, 2,", b"(-2,2,"), "negative or too large"),
        (lambda data: data.replace(b"(2, 2,", b"(2.,2,"), "not made of whole numbers"),
        (
            lambda data: data.replace(b"64), }" + b" " * 16, b"64" + b"0" * 16 + b"), }"),
            "too large",
        ),
        (lambda data: data.replace(b"37, 64", b"74, 32"), "k has a head size of 32"),
    ],
)
def test_a_bad_npy_file_leaves_the_old_output_alone(tmp_path, spoil, words):
    q, k, v = random_qkv()
    save_npy(tmp_path, q=q, k=k, v=v, out=np.zeros(3))
    (tmp_path / "k.npy").write_bytes(spoil((tmp_path / "k.npy").read_bytes()))
    assert_refused(tmp_path, words, *NPY_INPUTS, "-o", "out.npy")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda data: data[:5], "truncated"),
        (lambda data: data[:50], "truncated: its header"),
        (lambda data: data[:-1], "truncated: its header lists"),
        (lambda data: data + b"x", "inconsistent"),
        (lambda data: struct.pack("<Q", 2**63) + data[8:], "no safetensors file"),
        (lambda data: data.replace(b'{"k"', b'["k"', 1), "no JSON object"),
        (lambda data: data.replace(b'"k"', b'"j"', 1), 'no tensor "k"; it has j, q, v'),
        (lambda data: data.replace(b"37,64", b"38,64", 1), "needs 19456 bytes, but it has 18944"),
        (lambda data: data.replace(b"37,64", b"-7,64", 1), "no valid dtype, shape"),
        (lambda data: data.replace(b":[0,", b":[2,", 1), "the one before it ends at 0"),
        (lambda data: data.replace(b"F16", b"U16", 1), 'dtype is "U16"'),
    ],
)
def test_a_bad_safetensors_file_gives_no_output(tmp_path, spoil, words):
    path = tmp_path / "in.safetensors"
    save_file(dict(zip("qkv", random_qkv(), strict=True)), path)
    path.write_bytes(spoil(path.read_bytes()))
    assert_refused(tmp_path, words, path, "-o", "out.safetensors")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("-o", "out.txt"), "must end in .npy or .safetensors"),
        (("-o", "./q.npy"), "is an input"),
        (("-o", "out.npy", "--lse", "./out.npy"), "the same file"),
        (("-o", "out.npy", "--lse", "missing/lse.npy"), "cannot be written"),
        (("-o", "out.npy", "--mask", "missing.npy"), "missing.npy: it cannot be read"),
        (("-o", "out.npy", "--window", "3"), "a window needs causal"),
    ],
)
def test_bad_arguments_give_no_output(tmp_path, arguments, words):
    save_npy(tmp_path, **dict(zip("qkv", random_qkv(), strict=True)))
    assert_refused(tmp_path, words, *NPY_INPUTS, *arguments)


def test_only_a_mask_may_hold_the_lowest_float64(tmp_path):
    q, k, v = random_qkv(np.float32)
    keep = np.arange(37) < 9
    save_npy(tmp_path, q=q, k=k, v=v, mask=np.where(keep, 0, np.finfo(np.float64).min))
    run(tmp_path, *NPY_INPUTS, "--mask", "mask.npy", "-o", "out.npy")
    assert_attention(np.load(tmp_path / "out.npy"), q, k, v, mask=keep)
    save_npy(tmp_path, q=np.full(q.shape, -1e300))
    assert_refused(tmp_path, "q holds a value below", *NPY_INPUTS, "-o", "out.npy")
