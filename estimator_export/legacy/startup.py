"""Gives this environment's Python programs tf.estimator, from the moment that they import TensorFlow.

`estimator-export enable` copies this file into site-packages, and `estimator-export disable` removes it. Every Python
process runs it, so it imports nothing until then. Once estimator-export is uninstalled, it does nothing.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class _Watcher:
    """Stands first in `sys.meta_path`, and finds nothing that the finders after it would not."""

    def __init__(self, tf1_for: "Sequence[str]") -> None:
        self._tf1_for = tf1_for
        self._watched = {"tensorflow", "tensorflow_estimator", *(name.partition(".")[0] for name in tf1_for)}

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name not in self._watched:
            return None
        try:
            from estimator_export.legacy import on_first_import
        except ModuleNotFoundError as error:
            if not str(error.name).startswith("estimator_export"):
                raise
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        return on_first_import.find_spec(name, later, self._tf1_for)


def watch(tf1_for: "Sequence[str]") -> None:
    """What the `.pth` file calls. Python may read that file twice."""
    if not any(isinstance(finder, _Watcher) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Watcher(tf1_for))
