"""Holds the default kernels to a budget of spills on other GPUs' compilers."""

import itertools
import os

import pytest
from figures import CALLS, HEAD_DIMS, figures_of
from mesa import APT_SOURCES, GPUS

ROTATION = os.environ.get("FOVEAL_TEST_ROTATION")
ROWS = list(itertools.product(GPUS, CALLS, HEAD_DIMS))
SHARES = 5


@pytest.mark.skipif(not APT_SOURCES.exists(), reason="the drivers come from Debian's packages")
@pytest.mark.parametrize(
    ("profile", "call", "head_dim"),
    ROWS if ROTATION is None else ROWS[int(ROTATION) % SHARES :: SHARES],
)
def test_a_kernel_spills_little(profile, call, head_dim):
    kernel, _, spills = figures_of(profile, call, head_dim)
    budget = 0 if profile.startswith("amd") else 32
    # A lane of Xe2's matrices holds a whole row, which its compiler keeps three copies of.
    assert spills <= (150 if (profile, kernel) == ("intel", "prefill_matrix") else budget)
