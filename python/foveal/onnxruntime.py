"""Foveal as an execution provider of ONNX Runtime. docs/guides/onnxruntime.md is the manual."""

import ctypes
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._device import Device
from ._errors import Error

if TYPE_CHECKING:
    from onnxruntime import InferenceSession, OrtValue, SessionOptions

__all__ = ["ortvalue_for", "register"]

_PROVIDER = "FovealExecutionProvider"
_LIBRARY = Path(_native.__file__).with_name(
    "libfoveal_onnxruntime" + (".dll" if sys.platform == "win32" else ".so")
)
_MEMORY_VENDOR_ID = 0x464F56  # As in the plugin's memory.cpp.
_ONNX_BFLOAT16 = 16

_lock = threading.Lock()


def register(
    options: "SessionOptions | None" = None, *, device: str | None = None
) -> "SessionOptions":
    """Makes the sessions of these options, or of new ones, run their attention nodes on Foveal.

    `device` is a name such as "vulkan"; without it a GPU is taken, or else the CPU, with the
    options' `intra_op_num_threads`. Returns the options.
    """
    import onnxruntime

    if options is None:
        options = onnxruntime.SessionOptions()
    if not isinstance(options, onnxruntime.SessionOptions):
        raise ValueError(f"options is {options!r}, but must be an onnxruntime.SessionOptions")
    # A bad name has to fail here: InferenceSession would go on without the provider.
    name = Device(device, cpu_threads=1).info.name
    threads = max(options.intra_op_num_threads, 0)
    options.add_provider_for_devices(_listed(), {"device": name, "cpu_threads": str(threads)})
    if name.startswith("cpu"):
        _stop_spinning(options)
    return options


def ortvalue_for(session: "InferenceSession", name: str, array: Any) -> "OrtValue":
    """A copy of `array`, in the memory where `session` reads its input `name`.

    Bind it as both a past and its present, and the cache stays there.
    """
    from onnxruntime import OrtValue, copy_tensors

    names = [given.name for given in session.get_inputs()]
    if name not in names:
        raise ValueError(f"the model has no input {name!r}")
    array = np.asarray(array, order="C")
    if array.dtype.name == "bfloat16":
        source = OrtValue.ortvalue_from_numpy_with_onnx_type(array, _ONNX_BFLOAT16)
    else:
        source = OrtValue.ortvalue_from_numpy(array)

    # On the host too the value owns its memory, because a binding would not keep an array alive.
    vendor_id = session.get_input_memory_infos()[names.index(name)].device_vendor_id
    place = ("gpu", 0, vendor_id) if vendor_id == _MEMORY_VENDOR_ID else ()
    value = OrtValue.ortvalue_from_shape_and_type(array.shape, source.element_type(), *place)
    if not place:
        ctypes.memmove(value.data_ptr(), array.ctypes.data, array.nbytes)
    elif array.size != 0:  # copy_tensors takes an empty one for a mistake.
        copy_tensors([source], [value])
    return value


def _stop_spinning(options: "SessionOptions") -> None:
    """ONNX Runtime's idle threads would take the processors from Foveal's."""
    key = "session.intra_op.allow_spinning"
    try:
        options.get_session_config_entry(key)
    except RuntimeError:  # The caller has not chosen.
        options.add_session_config_entry(key, "0")


def _listed() -> list[Any]:
    """The plugin's entry among ONNX Runtime's devices. The first call loads it."""
    import onnxruntime

    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < (1, 24):
        raise Error(f"ONNX Runtime is {onnxruntime.__version__}, but must be 1.24 or later")
    if not _LIBRARY.exists():
        raise Error(f"this build of Foveal has no {_LIBRARY.name}")
    with _lock:
        if all(sequence.ep_name != _PROVIDER for sequence in onnxruntime.get_ep_devices()):
            onnxruntime.register_execution_provider_library(_PROVIDER, str(_LIBRARY))
        return [
            sequence for sequence in onnxruntime.get_ep_devices() if sequence.ep_name == _PROVIDER
        ][:1]
