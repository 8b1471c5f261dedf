import os

import foveal
import pytest

# Keeps the tests, and the programs that they start, out of the user's own folder.
os.environ["FOVEAL_CACHE_DIR"] = ""


@pytest.fixture(
    scope="session", params=["cpu", "vulkan", pytest.param("webgpu", marks=pytest.mark.webgpu)]
)
def device(request):
    return foveal.Device(request.param, validate=True)
