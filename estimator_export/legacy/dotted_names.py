"""Names such as `tensorflow.contrib.layers`."""

from collections.abc import Iterable


def is_under(name: str, *packages: str) -> bool:
    """Whether a name is that of one of the packages, or of something within one."""
    return any(name == package or name.startswith(f"{package}.") for package in packages)


def attribute_at(root: object, parts: Iterable[str]) -> object:
    """What a chain of attributes leads to, or `None` if one is missing."""
    for part in parts:
        root = getattr(root, part, None)
    return root
