"""Block layouts: their builders, attention under them, and what is refused."""

import json
import xml.etree.ElementTree as ElementTree

import foveal
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_attention, foveal_command, listed_keys, random_qkv

BlockLayout = foveal.BlockLayout


def block_mask(layout):
    layouts, rows = layout.row_offsets.shape[0], layout.row_offsets.shape[1] - 1
    mask = np.zeros((layouts, rows, rows), bool)
    for y, row in np.ndindex(layouts, rows):
        mask[y, row, layout.columns[y, slice(*layout.row_offsets[y, row : row + 2])]] = True
    return mask


def test_phi_3_small_has_its_known_counts():
    layout = BlockLayout.local_strided(8192, 64, local_blocks=16, stride=8, layouts=8)
    assert layout.row_offsets[:, -1].tolist() == [2670 + 14 * y for y in range(8)]
    assert (layout.columns[0, 2670:] == -1).all()


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 500), st.integers(1, 40), st.integers(0, 12), st.integers(1, 14))
def test_the_recipe_and_a_mask_of_its_formula_agree(length, local_blocks, stride, layouts):
    rows = -(-length // 16)
    y, r, c = np.ogrid[:layouts, :rows, :rows]
    is_strided = stride and (c + y * max(1, stride // layouts) + 1) % stride == 0
    mask = np.broadcast_to((c <= r) & ((r - c < local_blocks) | is_strided), (layouts, rows, rows))
    built = BlockLayout.local_strided(
        length, 16, local_blocks=local_blocks, stride=stride, layouts=layouts
    )
    other = BlockLayout.from_mask(mask.astype(bool), 16)
    np.testing.assert_array_equal(block_mask(built), mask)
    np.testing.assert_array_equal(built.row_offsets, other.row_offsets)
    np.testing.assert_array_equal(built.columns, other.columns)


def test_a_layout_need_not_be_square_or_list_anything(device):
    q, k, v = random_qkv(lengths=(70, 200))
    kept = np.array([[False, True, False, True], [False] * 4])
    for mask in (kept, np.zeros_like(kept)):
        layout = BlockLayout.from_mask(mask, 64)
        found = foveal.attention(q, k, v, query_offset=0, blocks=layout, device=device)
        assert_attention(found, q, k, v, mask=listed_keys(mask[None], 64, 4, range(70), 200))


def test_a_kv_cache_decodes_under_a_layout_on_the_device(device):
    q, k, v = random_qkv(lengths=(200, 200))
    built = BlockLayout.local_strided(256, 64, local_blocks=1, stride=2, layouts=2)
    layout = BlockLayout(
        *(foveal.Tensor(x, device) for x in (built.row_offsets, built.columns)), 64
    )
    cache = foveal.KVCache(2, 2, 256, 64, device=device)
    steps = []
    for tokens in (slice(0, 191), slice(191, 192), slice(192, 193), slice(193, 200)):
        cache.append(k[:, :, tokens], v[:, :, tokens])
        steps.append(cache.attend(q[:, :, tokens], causal=True, blocks=layout))
    mask = listed_keys(block_mask(built), 64, 4, range(200), 200)
    assert_attention(np.concatenate(steps, axis=2), q, k, v, causal=True, mask=mask)


OFFSETS, COLUMNS = [0, 1, 3, 5], [0, 0, 1, 0, 2, -1]


@pytest.mark.parametrize("is_on_device", [False, True])
@pytest.mark.parametrize(
    ("change", "on_host", "on_device"),
    [
        ({"columns": [0, 0, 1, 0, 3, -1]}, r"columns\[0, 4\] is 3", "lists a column"),
        ({"columns": [0, 0, 1, 0, -1, -1]}, r"columns\[0, 4\] is -1", "lists a column"),
        ({"offsets": [0, 3, 1, 5]}, r"row_offsets\[0, 2\] is 1", "row offsets that fall"),
        ({"offsets": [0, 1, 3, 7]}, r"row_offsets\[0, 3\] is 7", "row offsets that fall"),
        ({"offsets": [0, 1, 3]}, "position 129, past the 2 rows", "no row for a query"),
        ({"length": -1}, r"kv_lengths\[0\] is -1", "kv_lengths holds"),
        ({"length": 193}, r"kv_lengths\[0\] is 193", "kv_lengths holds"),
    ],
)
def test_a_bad_number_is_an_error_and_the_next_call_is_right(
    device, is_on_device, change, on_host, on_device
):
    v = np.broadcast_to(np.arange(192, dtype=np.float32)[:, None], (1, 1, 192, 64))
    q, k, out = np.zeros_like(v[:, :, :1]), np.ones_like(v), np.full_like(v[:, :, :1], 7)

    def attend(offsets=OFFSETS, columns=COLUMNS, length=130):
        numbers = [np.array([x], np.int32) for x in (offsets, columns, length)]
        *rows, lengths = (foveal.Tensor(x, device) for x in numbers) if is_on_device else numbers
        blocks = BlockLayout(*rows, 64)
        foveal.attention(
            q, k, v, causal=True, kv_lengths=lengths, blocks=blocks, out=out, device=device
        )

    with pytest.raises(ValueError, match=on_device if is_on_device else on_host):
        attend(**change)
    assert (out == 7).all()
    attend()
    np.testing.assert_allclose(out, 34.4394, rtol=2e-5)


@pytest.mark.parametrize(
    ("blocks", "words"),
    [
        (BlockLayout([[0, 2]], [[0, 0]], 64), "lists column 0 twice in row 0 of layout 0"),
        (BlockLayout([[0, 1]], [[0]], 48), "block_size is 48, but must be 16, 32, 64 or 128"),
        (BlockLayout([[0, 1]], [[0], [0]], 64), r"columns has the shape \[2, 1\]"),
        (BlockLayout([0, 1], [0], 64), "row_offsets has 1 axes"),
        (BlockLayout([[0.0, 1.0]], [[0]], 64), "row_offsets is float64"),
        (BlockLayout([[]], [[0]], 64), "row_offsets has 0 offsets"),
        (([[0, 1]], [[0]], 64), "must be a foveal.BlockLayout"),
    ],
)
def test_a_malformed_layout_is_refused(device, blocks, words):
    with pytest.raises(ValueError, match=words):
        foveal.attention(*random_qkv(), blocks=blocks, device=device)


def test_the_builders_refuse_nonsense_at_once():
    with pytest.raises(ValueError, match="must be bool"):
        BlockLayout.from_mask(np.ones((2, 2), np.float32), 16)
    with pytest.raises(ValueError, match="local_blocks is 0"):
        BlockLayout.local_strided(64, 16, local_blocks=0)
    with pytest.raises(ValueError, match="the limit is 2"):
        BlockLayout.local_strided(2**28, 16, local_blocks=1, stride=2)
    with pytest.raises(ValueError, match="the limit is 2"):
        BlockLayout.from_mask(np.broadcast_to(True, (2**20, 2**20)), 16)


def test_plan_draws_a_layout_and_run_uses_it(tmp_path):
    layout = BlockLayout(np.array([[0, 1, 2, 4]]), np.array([[0, 1, 2, 1]]), 64)
    q, k, v = random_qkv(lengths=(3, 190))
    arrays = {"q": q, "k": k, "v": v, "row-offsets": layout.row_offsets, "columns": layout.columns}
    flags = []
    for name, array in arrays.items():
        np.save(tmp_path / name, array)
        flags += [f"--{name}", tmp_path / f"{name}.npy"]
    flags += ["--block-size", 64, "--causal"]

    picture = tmp_path / "layout.svg"
    plan = foveal_command("plan", *flags[6:], "--kv-length", 190, "--svg", picture, "--json")
    assert json.loads(plan.stdout)["density"] == pytest.approx(4 / 6)
    root = ElementTree.parse(picture).getroot()
    assert "Density 66.7%" in "".join(root.itertext())
    assert root.find(".//{*}path").get("d") == "M0 0h1v1h-1zM1 1h1v1h-1zM1 2h2v1h-2z"
    assert "there is none" in foveal_command("plan", "--svg", tmp_path / "no.svg").stderr
    assert not (tmp_path / "no.svg").exists()

    assert foveal_command("run", *flags, "-o", tmp_path / "out.npy").returncode == 0
    mask = listed_keys(block_mask(layout), 64, 4, range(187, 190), 190)
    assert_attention(np.load(tmp_path / "out.npy"), q, k, v, causal=True, mask=mask)
