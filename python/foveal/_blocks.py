"""Block layouts. docs/reference/blocks.md defines them."""

from dataclasses import dataclass
from typing import Any

from . import _host, _native, _scalars
from ._call import Call
from ._dispatch import eager_only


@dataclass(frozen=True, eq=False)
class BlockLayout:
    """The blocks of keys that each block of queries sees, as compressed rows.

    Head h uses layout y = h mod NL, whose block row r lists
    `columns[y, row_offsets[y, r] : row_offsets[y, r + 1]]`.

    Attributes:
        row_offsets: int32 [NL, block rows + 1].
        columns: int32 [NL, max_nnz].
        block_size: 16, 32, 64 or 128 tokens.
    """

    row_offsets: Any
    columns: Any
    block_size: int

    @classmethod
    @eager_only(is_pure=True)
    def from_mask(cls, mask: Any, block_size: int) -> "BlockLayout":
        """From a boolean [NL, block rows, block columns], or the last two. True keeps a block."""
        kept = _host.addressable("mask", _host.as_array("mask", mask))
        built = _native.BlockLayout.from_mask(_host.view_of(kept), _size(block_size))
        return cls(built.row_offsets.copy(), built.columns.copy(), block_size)

    @classmethod
    @eager_only(is_pure=True)
    def local_strided(
        cls, length: int, block_size: int, *, local_blocks: int, stride: int = 0, layouts: int = 1
    ) -> "BlockLayout":
        """Phi-3-small's recipe, for `length` tokens.

        A row keeps its last `local_blocks` blocks, its own included, and every `stride`-th of the
        earlier ones. Each of the `layouts` starts that count at another block.
        """
        sizes = [
            _scalars.integer("length", length),
            _scalars.integer("local_blocks", local_blocks),
            _scalars.integer("stride", stride),
            _scalars.integer("layouts", layouts, 1),
        ]
        built = _native.BlockLayout.local_strided(_size(block_size), sizes)
        return cls(built.row_offsets.copy(), built.columns.copy(), block_size)


def _size(block_size: object) -> int:
    return _scalars.integer("block_size", block_size, 0, 2**32 - 1)


def native_blocks(call: Call, blocks: object) -> _native.Blocks:
    native = call.new(_native.Blocks)
    if isinstance(blocks, BlockLayout):
        for name in ("row_offsets", "columns"):
            numbers = call.constant(getattr(blocks, name))
            setattr(native, name, call.required(f"blocks.{name}", numbers, _host.as_integers))
        native.block_size = _size(blocks.block_size)
    elif blocks is not None:
        raise ValueError(f"blocks is a {type(blocks).__name__}, but must be a foveal.BlockLayout")
    return native
