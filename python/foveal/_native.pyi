import enum
from collections.abc import Sequence
from typing import overload

import numpy as np
import numpy.typing as npt

VERSION: str
SUMMARY_QUERIES: int
SUMMARY_KEYS: int

class Caller:
    pending_error: BaseException | None

class DType(enum.Enum):
    F32 = 1
    F16 = 2
    BF16 = 3
    I32 = 4
    BOOL = 5
    I8 = 6
    I64 = 7
    F64 = 8
    F8_E4M3 = 9

class Format:
    name: str
    dtype: DType
    block_channels: int
    block_bytes: int

FORMATS: list[Format]

class Kernel(enum.Enum):
    AUTO = 0
    PREFILL_MATRIX = 1
    PREFILL_MATRIX_SHARED = 2
    PREFILL_TILED = 3
    DECODE_MATRIX = 4
    DECODE_TILED = 5
    DECODE_SUBGROUP = 6
    PREFILL_MATRIX_TALL = 7

class Feature(enum.Enum):
    MATRICES = 1
    LANE_LAYOUT = 2
    HIGHER_LIMITS = 4

class Buffer:
    def write(self, source: int, size_bytes: int, offset_bytes: int, /) -> None: ...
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
    height_pairs: int
    width_pairs: int
    interleaved_axes: bool

class CacheView:
    k: View
    v: View
    k_scales: View
    v_scales: View
    page_table: View
    ring: bool

class CopyRows:
    source: CacheView
    destination: CacheView
    moves: View
    rows: int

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

class Blocks:
    row_offsets: View
    columns: View
    block_size: int

class BlockLayout:
    @staticmethod
    def from_mask(mask: View, block_size: int, /) -> BlockLayout: ...
    @staticmethod
    def local_strided(block_size: int, sizes: Sequence[int], /) -> BlockLayout: ...
    row_offsets: npt.NDArray[np.int32]
    columns: npt.NDArray[np.int32]

class _OnnxDecoder:
    query: View
    key: View
    value: View
    past_key: View
    past_value: View
    cos_cache: View
    sin_cache: View
    output: View
    total_sequence_length: int
    num_heads: int
    kv_num_heads: int
    scale: float
    do_rotary: bool
    rotary_interleaved: bool

class SparseAttention(_OnnxDecoder):
    block_row_indices: View
    block_col_indices: View
    key_total_sequence_lengths: View
    sparse_block_size: int

class GroupQueryAttention(_OnnxDecoder):
    seqlens_k: View
    position_ids: View
    attention_bias: View
    head_sink: View
    present_key: View
    present_value: View
    softcap: float
    local_window_size: int
    smooth_softmax: bool

class OnnxAttention:
    q: View
    k: View
    v: View
    attn_mask: View
    past_key: View
    past_value: View
    nonpad_kv_seqlen: View
    y: View
    present_key: View
    present_value: View
    is_causal: bool
    q_num_heads: int
    kv_num_heads: int
    scale: float
    softcap: float

class _Indexer:
    index_q: View
    index_k: View
    out: View
    weights: View
    kv_lengths: View
    q_lengths: View
    block_size: int

class Score(_Indexer): ...

class Select(_Indexer):
    budget: int
    fill_budget: bool

class TopK:
    scores: View
    out: View
    lengths: View

class Pool:
    k: View
    out: View
    kv_lengths: View
    q_lengths: View
    block_size: int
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
    key_ranges: View
    kv_starts: View
    mask: View
    mask_factors: View
    mask_summary: View
    max_visible_keys: int
    alibi_slopes: View
    sinks: View
    gate: View
    blocks: Blocks
    indices: View
    batch_invariant: bool
    round_cache_to_f16: bool
    def set_two_sided_window(self, left: int, right: int, /) -> None: ...
    def align_to(self, offset: int, offsets: View, /) -> None: ...
    def force(self, kernel: Kernel, key_splits: int, tunables: str, /) -> None: ...

class SummarizeMask:
    mask: View
    summary: View
    packed: bool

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
        without: int,
        max_shared_bytes: int,
        max_workgroup_threads: int,
        slice_seconds: float,
        cpu_threads: int,
        cache_folder: bytes | None,
        warnings: list[bytes],
    ) -> None: ...
    def info(self) -> DeviceInfo: ...
    def create_buffer(self, size_bytes: int, /) -> Buffer: ...
    def attend(self, attend: Attend, /) -> None: ...
    def summarize_mask(self, summarize: SummarizeMask, /) -> None: ...
    def append(self, append: Append, /) -> None: ...
    def copy_rows(self, copy: CopyRows, /) -> None: ...
    def norm_rotary(self, norm_rotary: NormRotary, /) -> None: ...
    def run_onnx(self, node: _OnnxDecoder | OnnxAttention, /) -> None: ...
    def pool(self, pool: Pool, /) -> None: ...
    def score(self, score: Score, /) -> None: ...
    def top_k(self, top_k: TopK, /) -> None: ...
    def select(self, select: Select, /) -> None: ...
    def merge(
        self, outputs: Sequence[View], lses: Sequence[View], out: View, lse: View, /
    ) -> None: ...

class KVCacheOptions:
    batch: int
    kv_heads: int
    capacity: int
    head_dim: int
    value_dim: int
    dtype: DType
    value_dtype: DType
    window: int

class KVCache:
    def __init__(self, device: Device, options: KVCacheOptions, /) -> None: ...
    @staticmethod
    def load(device: Device, path: bytes, /) -> KVCache: ...
    @staticmethod
    def deserialize(device: Device, contents: bytes, /) -> KVCache: ...
    def options(self) -> KVCacheOptions: ...
    def append(self, append: Append, /) -> None: ...
    def attend_from(
        self, first_key: int, attend: Attend, norm: RmsNorm, rotary: Rotary, /
    ) -> None: ...
    def grow(self, capacity: int, /) -> None: ...
    def copy(self, entries: Sequence[int], first_key: int, capacity: int, /) -> KVCache: ...
    def save(self, path: bytes, /) -> None: ...
    def serialize(self) -> bytes: ...
    def lengths(self) -> list[int]: ...
    def truncate(self, lengths: Sequence[int], /) -> None: ...
    def reorder(self, entries: Sequence[int], /) -> None: ...
    def read(self, k: View, v: View, /) -> None: ...

class QwenSparse:
    q: View
    k: View
    v: View
    index_q: View
    index_k: View
    out: View
    gate: View
    indices: View
    q_norm: RmsNorm
    k_norm: RmsNorm
    index_q_norm: RmsNorm
    index_k_norm: RmsNorm
    rotary: Rotary
    scale: float

class QwenSparseOptions:
    batch: int
    kv_heads: int
    capacity: int
    head_dim: int
    index_head_dim: int
    budget: int
    block_size: int
    fill_budget: bool
    dtype: DType
    index_dtype: DType

class Recording:
    def run(self) -> None: ...

class QwenSparseLayer:
    def __init__(self, device: Device, options: QwenSparseOptions, /) -> None: ...
    def lengths(self) -> list[int]: ...
    def step(self, step: QwenSparse, new_lengths: Sequence[int], /) -> None: ...
    def record(self, device: Device, step: QwenSparse, /) -> Recording: ...
    def advance(self, tokens: int, with_positions: bool, /) -> None: ...
    def truncate(self, lengths: Sequence[int], /) -> None: ...
