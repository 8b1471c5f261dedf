"""Rules about the project itself."""

import re
import subprocess

import pytest
from support import ROOT

# Which other folders of src each may include.
MAY_USE = {
    "core": "",
    "reference": "core",
    "cpu": "core",
    "plan": "core",
    "store": "core plan",
    "tune": "core plan",
    "wgsl": "core plan",
    "vulkan": "core plan store",
    "webgpu": "core plan wgsl",
    "runtime": "core plan store cpu vulkan webgpu",
    "layers": "core runtime",
    "api": "core runtime layers vulkan webgpu",
    "check": "core plan reference",
}
# And the one that may include each library.
OWNERS = {"<vulkan/": "vulkan", "<wgpu.h>": "webgpu", "<hwy/": "cpu"}


@pytest.mark.parametrize("folder", sorted(path.name for path in (ROOT / "src").glob("*/")))
def test_a_folder_includes_only_what_it_may(folder):
    for path in (ROOT / "src" / folder).rglob("*.*"):
        if "shaders" in path.parts:
            continue
        text = path.read_text()
        assert set(re.findall(r'#include "(\w+)/', text)) <= {folder, *MAY_USE[folder].split()}, (
            path
        )
        assert {owner for header, owner in OWNERS.items() if header in text} <= {folder}, path


def test_the_library_exports_the_c_abi_and_nothing_else():
    headers = "".join(path.read_text() for path in (ROOT / "include" / "foveal").glob("*.h"))
    declared = set(re.findall(r"^FOVEAL_API [^(]*?(\w+)\(", headers, re.MULTILINE))
    command = [
        "nm",
        "--dynamic",
        "--defined-only",
        "--format=just-symbols",
        ROOT / "build" / "libfoveal.so",
    ]
    assert set(subprocess.check_output(command, text=True).split()) == declared


@pytest.mark.parametrize("program", ["libfoveal.so", "foveal", "demo"])
def test_nothing_needs_a_gpu_library_to_start(program):
    needed = subprocess.check_output(["ldd", ROOT / "build" / program], text=True)
    assert "libc.so" in needed
    assert "libvulkan" not in needed
    assert "libwgpu" not in needed


def test_no_wgsl_relies_on_a_short_circuit():
    """wgpu-native evaluates both sides of && and ||."""
    text = "".join(path.read_text() for path in (ROOT / "src" / "wgsl").rglob("*.wgsl"))
    text = re.sub("//.*", "", text)
    functions = re.findall(r"^fn (\w+)((?:.(?!\n\S))*)", text, re.MULTILINE | re.DOTALL)
    effects = r"\b(store_\w+|change_word|atomic(?!Load)\w+|workgroup\w+|subgroup\w+)\("
    while found := [
        n for n, body in functions if re.search(effects, body) and f"|{n}|" not in effects
    ]:
        effects = effects.replace("|", f"|{'|'.join(found)}|", 1)
    assert "|place_row|" in effects
    right_sides = re.findall(r"(?:&&|\|\|)([^;{]*)", text)
    assert [side for side in right_sides if re.search(effects, side)] == []
