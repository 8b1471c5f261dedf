"""A bad argument is a ValueError and exhausted memory a MemoryError. These are the rest."""


class Error(RuntimeError):
    """A failure that is not the fault of an argument."""


class UnsupportedError(Error, ValueError):
    """The call is valid, but this device or the forced kernel cannot run it."""


class NoDeviceError(Error):
    """There is no such device, or no driver at all."""


class DeviceLostError(Error):
    """The device has failed. Its tensors are gone, but a new `Device` can be opened."""


# By foveal_status, for the native module.
BY_STATUS: dict[int, type[Exception]] = {
    1: ValueError,
    2: UnsupportedError,
    3: NoDeviceError,
    4: MemoryError,
    5: DeviceLostError,
    6: Error,
}
