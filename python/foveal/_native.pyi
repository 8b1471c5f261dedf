import enum
from collections.abc import Sequence
from typing import overload

VERSION: str

class DType(enum.Enum):
    F32 = 1
    F16 = 2
    BF16 = 3
    I32 = 4
    BOOL = 5

class Kernel(enum.Enum):
    AUTO = 0
    PREFILL_MATRIX = 1
    PREFILL_MATRIX_SHARED = 2
    PREFILL_TILED = 3
    DECODE_MATRIX = 4
    DECODE_TILED = 5

class Feature(enum.Enum):
    MATRICES = 1
    LANE_LAYOUT = 2

class Buffer:
    def write(self, source: int, size_bytes: int, /) -> None: ...
    def read(self, destination: int, size_bytes: int, offset_bytes: int, /) -> None: ...

class View:
    @overload
    def __init__(self) -> None: ...
    @overload
    def __init__(
        self,
        buffer: Buffer | None,
        start: int,
        dtype: DType,
        shape: Sequence[int],
        strides: Sequence[int],
    ) -> None: ...

class Attend:
    q: View
    k: View
    v: View
    out: View
    lse: View
    scale: float
    softcap: float
    causal: bool
    window: int
    mask: View
    alibi_slopes: View
    sinks: View
    gate: View
    kv_lengths: View
    q_lengths: View
    round_cache_to_f16: bool
    def align_to(self, offset: int, offsets: View, /) -> None: ...
    def force(self, kernel: Kernel, key_splits: int, /) -> None: ...

class DeviceInfo:
    name: str
    description: str
    driver: str
    is_software: bool
    memory_bytes: int

def devices() -> list[DeviceInfo]: ...

class Device:
    def __init__(
        self,
        name: str | None,
        validate: bool,
        disabled_features: int,
        max_shared_bytes: int,
        max_workgroup_threads: int,
    ) -> None: ...
    def info(self) -> DeviceInfo: ...
    def create_buffer(self, size_bytes: int, /) -> Buffer: ...
    def attend(self, attend: Attend, /) -> None: ...
    def merge(
        self, outputs: Sequence[View], lses: Sequence[View], out: View, lse: View, /
    ) -> None: ...
