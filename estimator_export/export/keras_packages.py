"""Which Keras something belongs to. Neither Keras is imported to find out."""

import sys
from typing import Any


def package_of(kind: type) -> Any:
    """The Keras package that a class descends from, or `None`."""
    roots = (ancestor.__module__.partition(".")[0] for ancestor in kind.__mro__)
    return next((sys.modules[root] for root in roots if root in ("keras", "tf_keras")), None)
