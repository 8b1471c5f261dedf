import foveal
import pytest


@pytest.fixture(scope="session")
def device():
    return foveal.Device(validate=True)
