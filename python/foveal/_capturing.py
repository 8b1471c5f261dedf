"""Which graph, if any, this thread's calls go to."""

import threading
from typing import TYPE_CHECKING

from ._errors import UnsupportedError

if TYPE_CHECKING:
    from ._graph import Graph


class _Capturing(threading.local):
    """A context variable would be copied into tasks that outlast the capture."""

    graph: "Graph | None" = None


capturing = _Capturing()


def refuse_in_capture(what: str) -> None:
    if capturing.graph is not None:
        raise UnsupportedError(f"{what} cannot be captured; do that outside foveal.capture")
