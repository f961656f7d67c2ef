"""Dropout's mask: the node that makes it, the share that it drops, and the nodes that apply it."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from estimator_export._base.graph import ops
from estimator_export._base.graph.flow import Frame
from estimator_export._base.wire.messages import NodeDef

_KEEP_A_MASK = ("Cast", "Identity", "Reshape", "ExpandDims", "RealDiv")


class Use(NamedTuple):
    """A node that multiplies or selects by a mask.

    Attributes:
        kept: The tensor whose values it thins out.
        is_inverted: Whether the mask marks what is dropped, as in `tf.where(mask, 0, x)`.
        zeroes: Whether it sets computed values to 0. Otherwise the mask is a sample of yes or no.
    """

    node: NodeDef
    kept: str
    is_inverted: bool
    zeroes: bool


def made_of(frame: Frame, node: NodeDef) -> tuple[NodeDef | None, float | None]:
    """The node that makes a mask of a random op's numbers, if one does, and the share that it drops, if known."""
    other = None
    while readers := frame.scope.readers.get(node.name):
        reader, position = readers[0]
        if reader.op == "Floor":
            return reader, None if other is None else 1 - float(other.min())
        if reader.op not in (*ops.ADDS, "Mul", *ops.ORDERINGS):
            break
        other = frame.constant(reader.input[1 - position])
        if reader.op in ops.ORDERINGS:
            if other is None:
                return reader, None
            is_rate = takes_dropped_share(frame, reader, 1 - position)
            return reader, float(other.max()) if is_rate else 1 - float(other.min())
        node = reader
    return None, None


def takes_dropped_share(frame: Frame, node: NodeDef, position: int) -> bool:
    """Whether the operand beside the random numbers is the share that is dropped, and not the share that is kept.

    TensorFlow 2 keeps a value where `random >= rate`, and TensorFlow 1 multiplies it by `floor(keep_prob + random)`.
    """
    if node.op not in ops.ORDERINGS:
        return False
    marks_larger = node.op.startswith("Greater") == (position == 1)
    return marks_larger != next((use.is_inverted for use in uses(frame, node)), False)


def uses(frame: Frame, mask: NodeDef, through: Collection[str] = _KEEP_A_MASK) -> Iterator[Use]:
    """What applies a mask, perhaps `through` other ops."""
    for reader, position in frame.scope.readers_of(mask.name):
        if ops.is_gradient(reader.name):  # It selects both ways.
            continue
        if reader.op == "LogicalNot":
            yield from (use._replace(is_inverted=not use.is_inverted) for use in uses(frame, reader, through))
        elif reader.op in through and position == 0:
            yield from uses(frame, reader, through)
        elif reader.op == "Mul":
            kept = reader.input[1 - position]
            yield Use(reader, kept, False, frame.constant(kept) is None)
        elif reader.op in ops.SELECTS and position == 0:
            if_true, if_false = reader.input[1:3]
            is_inverted = frame.is_zeros(if_true) and frame.constant(if_false) is None
            yield Use(
                reader, if_false if is_inverted else if_true, is_inverted, is_inverted or frame.is_zeros(if_false)
            )
