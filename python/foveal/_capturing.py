"""Which graph, if any, this thread's calls go to."""

from contextvars import ContextVar
from typing import TYPE_CHECKING

from ._errors import UnsupportedError

if TYPE_CHECKING:
    from ._graph import Graph

current_graph: ContextVar["Graph | None"] = ContextVar("current_graph", default=None)


def refuse_in_capture(what: str) -> None:
    if current_graph.get() is not None:
        raise UnsupportedError(f"{what} cannot be captured; do that outside foveal.capture")
