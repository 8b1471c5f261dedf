"""The shape of one benchmark row, as Foveal's command line reports it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

GOLDEN_RATIO_HASH = 2654435761  # As in cli/workloads.cpp.


@dataclass(frozen=True)
class LocalStrided:
    """The recipe of docs/reference/blocks.md."""

    block_size: int
    local_blocks: int
    stride: int
    layouts: int

    def lists(self, head: Any, position: Any, key: Any) -> Any:
        """Element by element, for NumPy's arrays and PyTorch's alike."""
        row, column = position // self.block_size, key // self.block_size
        is_kept = row - column < self.local_blocks
        if self.stride:
            shift = head % self.layouts * max(1, self.stride // self.layouts)
            is_kept = is_kept | ((column + shift + 1) % self.stride == 0)
        return is_kept & (column <= row)

    def compressed_rows(self, length: int) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """The row offsets and the columns, padded with -1."""
        starts = np.arange(0, length, self.block_size)
        masks = [self.lists(head, starts[:, None], starts) for head in range(self.layouts)]
        row_offsets = np.pad(np.sum(masks, axis=2).cumsum(axis=1), ((0, 0), (1, 0)))
        columns = np.full((self.layouts, row_offsets.max()), -1, np.int32)
        for listed, mask in zip(columns, masks, strict=True):
            listed[: mask.sum()] = mask.nonzero()[1]
        return row_offsets.astype(np.int32), columns


@dataclass(frozen=True)
class Workload:
    name: str
    batch: int
    q_heads: int
    kv_heads: int
    q_length: int
    kv_length: int
    head_dim: int
    causal: bool
    window: int  # 0 is none
    dtype: str  # of the cache
    blocks: LocalStrided | None = None
    picked_blocks: int = 0  # of four keys, at random, for each query; 0 is all
    value_dim: int = 0  # 0 is the head_dim
    values_in_keys: bool = False  # V is the first channels of K
    scattered_run: int = 0  # of keys, of which a quarter are visible; 0 is none

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self:
        given = {field.name: row[field.name] for field in fields(cls) if field.name in row}
        if given.get("blocks"):
            given["blocks"] = LocalStrided(**given["blocks"])
        return cls(**given)

    @property
    def is_decode(self) -> bool:
        return self.q_length == 1

    @property
    def value_channels(self) -> int:
        return self.value_dim or self.head_dim

    @property
    def scale(self) -> float:
        return float(self.head_dim**-0.5)

    @property
    def query_offset(self) -> int:
        """The position of the first query: the queries are the last tokens of the sequence."""
        return self.kv_length - self.q_length

    @property
    def mask_heads(self) -> int:
        """Head h sees the same keys as head h mod this."""
        return self.blocks.layouts if self.blocks else 1

    def sees(self, head: Any, token: Any, key: Any) -> Any:
        """Element by element, like `LocalStrided.lists`."""
        position = self.query_offset + token
        is_visible = key <= position if self.causal else key < self.kv_length
        if self.window:
            is_visible = is_visible & (position - key < self.window)
        return is_visible & self.blocks.lists(head, position, key) if self.blocks else is_visible

    def visible_keys(self, head: int, token: int) -> NDArray[np.intp]:
        is_visible = self.sees(head, token, np.arange(self.kv_length, dtype=np.int32))
        if self.picked_blocks:
            ranks = np.random.default_rng(token).permutation(-(-self.kv_length // 4))
            is_visible &= np.repeat(ranks < self.picked_blocks, 4)[: self.kv_length]
        if self.scattered_run:
            runs = np.arange(self.kv_length, dtype=np.int64) // self.scattered_run
            is_visible &= runs * GOLDEN_RATIO_HASH % 2**32 < 2**30
        return np.flatnonzero(is_visible)
