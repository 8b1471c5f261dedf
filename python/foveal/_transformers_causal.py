"""A plain causal mask that takes no memory, unless something other than Foveal reads it."""

from typing import Any

import torch
from torch.utils._pytree import tree_map_only

_METADATA = {
    *(getattr(torch.Tensor, name).__get__ for name in ("shape", "ndim", "dtype", "device")),
    *(torch.Tensor.size, torch.Tensor.dim),
}


class CausalMask(torch.Tensor):  # type: ignore[misc]
    """Boolean, [B, 1, S, S].

    SDPA gets None in its place and asks the module whether it is causal, which some get wrong.
    """

    written_out: torch.Tensor | None = None

    def __new__(cls, batch: int, length: int) -> "CausalMask":
        shaped = torch.ones((), dtype=torch.bool).expand(batch, 1, length, length)
        mask: CausalMask = shaped.as_subclass(cls)
        return mask

    def write_out(self) -> torch.Tensor:
        """The same tensor each time, so that edits in place last."""
        if self.written_out is None:
            self.written_out = torch.ones(self.shape, dtype=torch.bool).tril_()
        return self.written_out

    @classmethod
    def __torch_function__(cls, function: Any, _types: Any, args: Any, kwargs: Any = None) -> Any:
        if function in _METADATA:
            with torch._C.DisableTorchFunctionSubclass():
                return function(*args, **(kwargs or {}))
        args, kwargs = tree_map_only(CausalMask, CausalMask.write_out, (args, kwargs or {}))
        return function(*args, **kwargs)
