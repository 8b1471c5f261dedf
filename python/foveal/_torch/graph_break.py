"""The way out of torch.compile. With fullgraph=True it is an error, which names this function."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch


@torch.compiler.disable  # type: ignore[untyped-decorator]
def call_that_foveal_cannot_record(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    return function(*args, **kwargs)
