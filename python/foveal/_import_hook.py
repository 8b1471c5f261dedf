"""Acting on the import of another package, without causing it."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Watcher:
    def __init__(self, package: str, action: Callable[[], object]) -> None:
        self._package, self._action = package, action
        self._is_searching = False

    def find_spec(self, name: str, _path: object, _target: object = None) -> ModuleSpec | None:
        if name != self._package or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec is None or spec.loader is None:
            return spec
        loader, execute = spec.loader, spec.loader.exec_module

        def execute_and_act(module: ModuleType) -> None:
            execute(module)
            # A search need not end in an import, and a loader may serve other modules too.
            if module.__name__ == name and self in sys.meta_path:
                sys.meta_path.remove(self)
                self._action()

        loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec


def after_import(package: str, action: Callable[[], object]) -> None:
    """Calls `action` when `package` has been imported, which may be now."""
    if sys.modules.get(package) is not None:
        action()
    else:
        sys.meta_path.insert(0, _Watcher(package, action))
