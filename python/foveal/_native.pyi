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
    I8 = 6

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

class _WithBatch:
    kv_lengths: View
    q_lengths: View
    q_starts: View

class _WithCache(_WithBatch):
    k: View
    v: View
    k_scales: View
    v_scales: View
    page_table: View
    ring: bool

class RmsNorm:
    weight: View
    eps: float

class Rotary:
    cos: View
    sin: View
    positions: View
    interleaved: bool

class Append(_WithCache):
    k_cache: View
    v_cache: View
    k_norm: RmsNorm
    rotary: Rotary

class NormRotary(_WithBatch):
    x: View
    out: View
    norm: RmsNorm
    rotary: Rotary

class Attend(_WithCache):
    q: View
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
    batch_invariant: bool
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
        slice_seconds: float,
    ) -> None: ...
    def info(self) -> DeviceInfo: ...
    def create_buffer(self, size_bytes: int, /) -> Buffer: ...
    def attend(self, attend: Attend, /) -> None: ...
    def append(self, append: Append, /) -> None: ...
    def norm_rotary(self, norm_rotary: NormRotary, /) -> None: ...
    def merge(
        self, outputs: Sequence[View], lses: Sequence[View], out: View, lse: View, /
    ) -> None: ...

class KVCache:
    def __init__(
        self, device: Device, sizes: Sequence[int], dtype: DType, window: int, /
    ) -> None: ...
    def append(self, append: Append, /) -> None: ...
    def attend(self, attend: Attend, norm: RmsNorm, rotary: Rotary, /) -> None: ...
    def lengths(self) -> list[int]: ...
    def truncate(self, lengths: Sequence[int], /) -> None: ...
    def reorder(self, entries: Sequence[int], /) -> None: ...
    def read(self, k: View, v: View, /) -> None: ...
