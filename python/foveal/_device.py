"""Listing and opening devices."""

import os
import threading
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NoReturn

from . import _handles, _native, _scalars
from ._errors import Error

_UINT32_MAX = 2**32 - 1

_has_opened_any = _is_forked = False


def refuse_after_fork() -> None:
    """A device's threads do not survive a fork, so the child would wait for them forever."""
    if _is_forked:
        raise Error("this process was forked after a device was opened; start it with 'spawn'")


@dataclass(frozen=True)
class DeviceInfo:
    name: str
    """What `Device` takes, such as "vulkan:0"."""
    description: str
    driver: str
    is_software: bool
    memory_bytes: int


def _info_from(info: _native.DeviceInfo) -> DeviceInfo:
    return DeviceInfo(info.name, info.description, info.driver, info.is_software, info.memory_bytes)


def devices() -> list[DeviceInfo]:
    """The devices of this machine, best first."""
    return [_info_from(info) for info in _native.devices()]


def _folder_bytes(folder: object) -> bytes | None:
    if folder is None:
        return None
    if not isinstance(folder, str | os.PathLike) or b"\0" in os.fsencode(folder):
        raise ValueError(f"cache_folder is {folder!r}, but must be a path, or '' for none")
    return os.fsencode(folder)


class Device:
    """An open device, with its own compiled kernels. Threads can share one.

    `name` is "cpu", "vulkan", "webgpu" or one like "vulkan:1"; without it a GPU is taken, or else
    the CPU. The CPU uses `cpu_threads`, by default one for each processor, and a GPU up to eight of
    them to copy large arrays. The rest is for GPUs.
    `validate` turns the messages of the API's validation layer into errors. A call that would take
    longer than about `slice_seconds` is cut into several submissions. `cache_folder` holds what
    `foveal tune` found and the compiled kernels, and "" turns that off; a file there that cannot be
    used draws a `RuntimeWarning`. The other arguments make the device act as a smaller one.
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        cpu_threads: int | None = None,
        validate: bool = False,
        without: Iterable[_native.Feature] = (),
        max_shared_bytes: int = 0,
        max_workgroup_threads: int = 0,
        slice_seconds: float | None = None,
        cache_folder: str | os.PathLike[str] | None = None,
    ) -> None:
        if name is not None and not (isinstance(name, str) and name.isprintable()):
            raise ValueError(f"device is {name!r}, but must be a name such as 'vulkan'")
        refuse_after_fork()
        messages: list[bytes] = []
        self._native = _native.Device(
            name,
            _scalars.flag("validate", validate),
            sum({_native.Feature(feature).value for feature in without}),
            _scalars.integer("max_shared_bytes", max_shared_bytes, 0, _UINT32_MAX),
            _scalars.integer("max_workgroup_threads", max_workgroup_threads, 0, _UINT32_MAX),
            0 if slice_seconds is None else _scalars.positive("slice_seconds", slice_seconds),
            0
            if cpu_threads is None
            else _scalars.integer("cpu_threads", cpu_threads, 1, _UINT32_MAX),
            _folder_bytes(cache_folder),
            messages,
        )
        global _has_opened_any
        _has_opened_any = True
        self._handle = _handles.refer_weakly(self)
        self.info = _info_from(self._native.info())
        for message in messages:
            warnings.warn(os.fsdecode(message), RuntimeWarning, stacklevel=2)

    def __repr__(self) -> str:
        return f"<foveal.Device {self.info.name}: {self.info.description}>"

    def __copy__(self) -> "Device":
        """A copy of something that uses a device uses the same one."""
        return self

    def __deepcopy__(self, _memo: dict[int, object]) -> "Device":
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("a foveal.Device cannot be pickled; pass its name")


_lock = threading.Lock()
_shared: dict[str | None, Device] = {}


def _note_fork() -> None:
    global _is_forked, _lock
    _is_forked = _has_opened_any
    _lock = threading.Lock()  # Another thread may have held it.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def resolve(device: Device | str | None) -> Device:
    """All names of one device lead to one `Device`, so that their tensors and kernels mix."""
    refuse_after_fork()
    if isinstance(device, Device):
        return device
    if not isinstance(device, str | None):
        raise ValueError(f"device is {device!r}, but must be a foveal.Device or a name")
    if shared := _shared.get(device):
        return shared
    with _lock:
        if device not in _shared:
            opened = Device(device)
            _shared[device] = _shared.setdefault(opened.info.name, opened)
        return _shared[device]


def forget(lost: Device) -> None:
    """The next call that gives a name opens the device afresh."""
    with _lock:
        for name in [name for name, device in _shared.items() if device is lost]:
            del _shared[name]
