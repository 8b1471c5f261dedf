"""Rules about the project itself."""

import re
import subprocess

import pytest
from support import ROOT

LAYERS = [
    "core",
    "plan",
    "store",
    "wgsl",
    "vulkan",
    "webgpu",
    "cpu",
    "runtime",
    "layers",
    "reference",
    "api",
    "check",
    "tune",
]


def test_a_layer_includes_only_those_before_it():
    assert {path.name for path in (ROOT / "src").iterdir() if path.is_dir()} == set(LAYERS)
    for place, layer in enumerate(LAYERS):
        for path in (ROOT / "src" / layer).rglob("*.*"):
            if "shaders" in path.parts:
                continue
            included = set(re.findall(r'#include "(\w+)/', path.read_text()))
            assert included <= set(LAYERS[: place + 1]), path
            assert layer == "vulkan" or "<vulkan/" not in path.read_text(), path
            assert layer == "webgpu" or "<wgpu.h>" not in path.read_text(), path
            assert layer == "cpu" or "<hwy/" not in path.read_text(), path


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
