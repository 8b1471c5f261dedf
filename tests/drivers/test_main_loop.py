"""Holds prefill's main loop on AMD to a budget of instructions beside its matrix products."""

import re

import pytest
from figures import attention_step
from mesa import APT_SOURCES

pytestmark = pytest.mark.skipif(
    not APT_SOURCES.exists(), reason="the drivers come from Debian's packages"
)


@pytest.mark.parametrize(("profile", "most_shared"), [("amd", 7.1), ("amd-rdna4", 3.8)])
def test_few_instructions_go_with_each_product(profile, most_shared):
    flags = ["--device", "vulkan", "--profile", profile]
    _, log = attention_step(profile, "prefill", 128, flags, {"RADV_DEBUG": "shaders"})
    blocks = re.split(r"\nBB\d+:", log[log.rfind("disasm:") :])
    loop = "".join(block for block in blocks if "v_wmma" in block)
    products = loop.count("\tv_wmma")
    assert products == 64
    assert loop.count("\tv_") / products - 1 <= 8.3
    assert loop.count("\tds_") / products <= most_shared
