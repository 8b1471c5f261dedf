"""What `./dev llama` does with a user's own checkout."""

import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
script = runpy.run_path(ROOT / "integrations" / "ggml" / "build.py")
BACK_END, BuildError, patched_view = map(script.get, ["BACK_END", "BuildError", "patched_view"])


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "my ggml"
    (folder / BACK_END).mkdir(parents=True)
    for path in (script["pinned_source"]() / BACK_END).glob("*.*"):
        (folder / BACK_END / path.name).write_bytes(path.read_bytes())
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_checkout_is_patched_in_a_view_and_stays_as_it_is(checkout, tmp_path):
    before = contents(checkout)
    patched = tmp_path / "view" / BACK_END / "ggml-vulkan.cpp"
    patched_view(checkout, tmp_path / "view")
    first_time = patched.stat().st_mtime_ns
    patched_view(checkout, tmp_path / "view")
    assert patched.read_text().count("foveal_ggml::record") == 1
    assert patched.stat().st_mtime_ns == first_time
    assert contents(checkout) == before


@pytest.mark.parametrize("change", [Path.unlink, lambda path: path.write_text("// rewritten\n")])
def test_a_patch_that_does_not_fit_is_named(checkout, tmp_path, change):
    change(checkout / BACK_END / "ggml-vulkan-types.h")
    before = contents(checkout)
    with pytest.raises(BuildError, match=r"(?s)does not fit the ggml in .*my ggml.*-types\.h"):
        patched_view(checkout, tmp_path / "view")
    assert contents(checkout) == before


def test_a_folder_without_ggml_is_named(tmp_path):
    with pytest.raises(BuildError, match="has no ggml/src/ggml-vulkan"):
        patched_view(tmp_path, tmp_path / "view")
