import foveal
import pytest


@pytest.fixture(scope="session", params=["cpu", "vulkan", "webgpu"])
def device(request):
    return foveal.Device(request.param, validate=True)
