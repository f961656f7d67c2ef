"""What a variable's name shows."""

import re

STATISTIC = r"moving_(mean|var|stddev)|renorm_"
"""How the last part of the name of batch normalisation's state starts."""

_PART = re.compile(r"/part_(\d+)(?=/|$)")


def whole(name: str) -> str:
    """The name under which a checkpoint has all the parts of a partitioned variable, or of one of its slots."""
    return _PART.sub("", name)


def part_number(name: str) -> int | None:
    """Which of those parts a variable is, if it is one."""
    match = _PART.search(name)
    return int(match[1]) if match else None
