import foveal
import pytest


@pytest.fixture(
    scope="session", params=["cpu", "vulkan", pytest.param("webgpu", marks=pytest.mark.webgpu)]
)
def device(request):
    return foveal.Device(request.param, validate=True)
