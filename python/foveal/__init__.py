"""Fast attention on any GPU. docs/python.md is the manual."""

from ._device import Device, DeviceInfo, devices
from ._errors import DeviceLostError, Error, NoDeviceError, UnsupportedError
from ._native import VERSION, Feature, Kernel
from ._operations import Tuning, attention, merge
from ._tensor import Tensor

__version__ = VERSION

__all__ = [
    "Device",
    "DeviceInfo",
    "DeviceLostError",
    "Error",
    "Feature",
    "Kernel",
    "NoDeviceError",
    "Tensor",
    "Tuning",
    "UnsupportedError",
    "attention",
    "devices",
    "merge",
]
