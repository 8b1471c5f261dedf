"""The tensors of one call, whatever their kinds, as views that the native module takes."""

from collections.abc import Iterable, Mapping
from types import TracebackType
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt

from . import _device, _host, _native
from ._capturing import capturing
from ._errors import DeviceLostError
from ._host import Conversion
from ._tensor import Tensor

Struct = TypeVar("Struct")


class Call:
    operation: str
    renamed: Mapping[str, str] | None

    def __init__(self, device: _device.Device, target: _native.Device | _native.Graph) -> None:
        self.device, self.target = device, target
        # A view is only an address, so what it points to is held here.
        self._held: list[object] = []

    def __enter__(self) -> "Call":
        return self

    def __exit__(
        self, _kind: object, error: BaseException | None, _trace: TracebackType | None
    ) -> None:
        if error is None:
            return
        if isinstance(error, DeviceLostError):
            _device.forget(self.device)
        elif isinstance(error, ValueError):
            message = str(error).removeprefix(f"{self.operation}: ")
            for native_name, name in (self.renamed or {}).items():
                message = message.replace(native_name, name)
            error.args = (f"{self.operation}: {message}",)

    def new(self, struct: type[Struct]) -> Struct:
        return struct()

    def numbers(self, name: str, value: object) -> _host.Array:
        """An argument that Python itself looks at, wherever it is."""
        return _host.as_array(name, value)

    def constant(self, value: object) -> object:
        """An argument that nobody changes, so that a graph may keep a copy."""
        return value

    def read(
        self,
        name: str,
        value: object,
        convert: Conversion | None = None,
        also: np.dtype[Any] | None = None,
    ) -> Tensor | _host.Array:
        if isinstance(value, Tensor):
            if value.device is not self.device:
                raise ValueError(f"{name} belongs to another foveal.Device than the call")
            _host.check_form(name, value.dtype, len(value.shape), also)
            return value
        array = _host.as_array(name, value)
        return _host.addressable(
            name, _host.converted(name, array, convert) if convert else array, also
        )

    def table(self, name: str, value: object) -> _native.View:
        if value is None or isinstance(value, Tensor):
            return self.required(name, value)
        array = _host.as_table(name, _host.as_array(name, value))
        return self.view(_host.addressable(name, array, _host.FLOAT64))

    def with_axes(
        self, name: str, value: object, axes: str, also: np.dtype[Any] | None = None
    ) -> Tensor | _host.Array:
        tensor = self.read(name, value, also=also)
        if len(tensor.shape) != axes.count(",") + 1:
            raise ValueError(f"{name} has {len(tensor.shape)} axes, but must be [{axes}]")
        return tensor

    def rows(
        self, name: str, value: object, is_packed: bool = False, also: np.dtype[Any] | None = None
    ) -> Tensor | _host.Array:
        axes = "tokens, heads, head_dim" if is_packed else "batch, heads, length, head_dim"
        return self.with_axes(name, value, axes, also)

    def view(
        self, tensor: Tensor | _host.Array, dtype: _native.DType | None = None
    ) -> _native.View:
        self._held.append(tensor)
        return tensor._view(dtype) if isinstance(tensor, Tensor) else _host.view_of(tensor, dtype)

    def required(self, name: str, value: object, convert: Conversion | None = None) -> _native.View:
        if value is None:
            raise ValueError(f"{name} is missing")
        return self.view(self.read(name, value, convert))

    def optional(self, name: str, value: object, convert: Conversion | None = None) -> _native.View:
        return _native.View() if value is None else self.required(name, value, convert)

    def describe_batch(
        self,
        operation: _native.Append | _native.NormRotary,
        kv_lengths: object,
        q_lengths: object,
        q_starts: object,
    ) -> None:
        given = {"kv_lengths": kv_lengths, "q_lengths": q_lengths, "q_starts": q_starts}
        for name, numbers in given.items():
            if numbers is not None:
                setattr(operation, name, self.required(name, numbers, _host.as_integers))

    def given_output(self, name: str, value: object) -> _native.View:
        self.check_writable(name, value)
        return self.view(self.read(name, value))

    def check_writable(self, name: str, value: object) -> None:
        if isinstance(value, Tensor):
            return
        if not (isinstance(value, np.ndarray) or _host.is_torch(value)):
            raise ValueError(
                f"{name} is a {type(value).__name__}, but must be an array or a tensor"
            )
        array = _host.as_array(name, value)
        if _host.is_torch(value) and value.is_neg():  # type: ignore[attr-defined]
            raise ValueError(f"{name} is a negated view, which cannot be written")
        if not _host.is_addressable(array) or not array.flags.writeable:
            raise ValueError(f"{name} must be writable, in native byte order, with whole strides")

    def new_output(
        self,
        like: object,
        shape: tuple[int, ...],
        dtype: npt.DTypeLike,
        fill: float | None = None,
        stored_as: _native.DType | None = None,
    ) -> tuple[Any, _native.View]:
        """A tensor of the same kind as `like`, and its view. `fill` is for one written in part."""
        if isinstance(like, Tensor):
            tensor = (
                Tensor._new(shape, np.dtype(dtype), self.device)
                if fill is None
                else Tensor(np.full(shape, fill, dtype), self.device)
            )
            return tensor, self.view(tensor, stored_as)
        array = np.empty(shape, dtype) if fill is None else np.full(shape, fill, dtype)
        return _host.to_torch(array) if _host.is_torch(like) else array, self.view(array, stored_as)


_WITHOUT_DEVICE = frozenset([type(None), bool, int, float, np.ndarray])


def _device_among(arguments: Iterable[object]) -> _device.Device | None:
    for value in arguments:
        if type(value) in _WITHOUT_DEVICE:
            continue
        if isinstance(value, Tensor):
            return value.device
        is_record = hasattr(value, "__dataclass_fields__")
        if is_record and (device := _device_among(vars(value).values())):
            return device
    return None


def calling(
    operation: str,
    device: Call | _device.Device | str | None,
    arguments: Iterable[object] = (),
    renamed: Mapping[str, str] | None = None,
) -> Call:
    """Runs on `device`, or else where the arguments are, or else on the best device.

    A tracer that wants only the shapes of the results passes a `Call` of its own as the device.

    `renamed` has Python's words for those of the C ABI, for error messages.
    """
    if device is None:
        device = _device_among(arguments)
    if isinstance(device, Call):
        call = device
    elif (graph := capturing.graph) is not None:
        call = graph._new_call(device)
    else:
        resolved = _device.resolve(device)
        call = Call(resolved, resolved._native)
    call.operation, call.renamed = operation, renamed
    return call
