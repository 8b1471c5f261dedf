"""The shape of one benchmark row, as Foveal's command line reports it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self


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

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self:
        return cls(**{field.name: row[field.name] for field in fields(cls)})

    @property
    def is_decode(self) -> bool:
        return self.q_length == 1

    @property
    def scale(self) -> float:
        return float(self.head_dim**-0.5)

    @property
    def query_offset(self) -> int:
        """The position of the first query: the queries are the last tokens of the sequence."""
        return self.kv_length - self.q_length

    def visible_keys(self, token: int) -> slice:
        position = self.query_offset + token
        first = max(0, position - self.window + 1) if self.window else 0
        return slice(first, position + 1 if self.causal else self.kv_length)
