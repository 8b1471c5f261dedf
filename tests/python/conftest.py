import os
import zlib

import foveal
import pytest

# Keeps the tests, and the programs that they start, out of the user's own folder.
os.environ["FOVEAL_CACHE_DIR"] = ""


def pytest_addoption(parser):
    help = (
        "run the tests on a GPU's back end in so many shares, of which FOVEAL_TEST_ROTATION picks"
    )
    parser.addoption("--gpu-shares", type=int, default=1, help=help)


def pytest_collection_modifyitems(config, items):
    """A test's variants stay together, as they share their kernels."""
    shares = config.getoption("gpu_shares")
    turn = int(os.environ.get("FOVEAL_TEST_ROTATION", "0")) % shares
    for item in items:
        device = getattr(item, "callspec", None) and item.callspec.params.get("device")
        if (
            device in ("vulkan", "webgpu")
            and zlib.crc32(item.originalname.encode()) % shares != turn
        ):
            item.add_marker(pytest.mark.skip(reason="it is in another commit's share"))


@pytest.fixture(
    scope="session", params=["cpu", "vulkan", pytest.param("webgpu", marks=pytest.mark.webgpu)]
)
def device(request):
    return foveal.Device(request.param, validate=True)
