"""Holds the default kernels to a budget of spills on other GPUs' compilers."""

import itertools
import os

import pytest
from figures import CALLS, HEAD_DIMS, WGSL_LOGS, figures_of, wgsl_figures_of
from mesa import APT_SOURCES, GPUS

ROTATION = os.environ.get("FOVEAL_TEST_ROTATION")
SHARES = 5

pytestmark = pytest.mark.skipif(
    not APT_SOURCES.exists(), reason="the drivers come from Debian's packages"
)


def rows_for(profiles):
    rows = list(itertools.product(profiles, CALLS, HEAD_DIMS))
    share = rows if ROTATION is None else rows[int(ROTATION) % SHARES :: SHARES]
    return pytest.mark.parametrize(("profile", "call", "head_dim"), share)


@rows_for(GPUS)
def test_a_vulkan_kernel_spills_little(profile, call, head_dim):
    *_, spills = figures_of(profile, call, head_dim)
    assert spills <= (0 if profile.startswith("amd") else 32)


@rows_for(WGSL_LOGS)
def test_a_wgsl_kernel_spills_little(profile, call, head_dim):
    *_, spills = wgsl_figures_of(profile, call, head_dim)
    assert spills <= 32
