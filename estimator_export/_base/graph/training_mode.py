"""The one detector of answers that depend on more than their instance: training mode, padding, other rows and state.

`TrainingModeFindings` are what the graph shows, which is all that `inspect` has. `diagnose` adds what calls of
the model showed.
"""

import dataclasses
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from estimator_export._base.graph import dropout_masks, ops, state
from estimator_export._base.graph.description import Description
from estimator_export._base.graph.findings import Fault, Finding
from estimator_export._base.graph.flow import Frame
from estimator_export._base.graph.graph import node_name
from estimator_export._base.graph.independence.proof import Proof, prove
from estimator_export._base.wire import dtypes
from estimator_export._base.wire.messages import NodeDef
from estimator_export._base.wire.signature import Signature, show_names

_BATCH_NORM = re.compile(r"batch_?norm|(\b|_)bn(\b|_|\d)", re.IGNORECASE)
_TRAINING_NOISE = re.compile(
    r"gaussian_(dropout|noise)|random_(flip|crop|rotation|zoom|translation|contrast|brightness)", re.IGNORECASE
)
_LOOKUPS = ("LookupTableFind", "StringToHashBucket")
_MODE_FIX = "Export it out of training mode: no training=True, and no is_training that is true for PREDICT."
_PADDING_FIX = "Mask the padding (mask_token='', mask_zero=True), keep the feature sparse, or give it a fixed length."
_OTHER_ROWS = "An instance's answer depends on the other instances in its batch."


class Suspect(NamedTuple):
    """A node that may be at fault, or `None` where the graph is not at hand and only the answers suggest one.

    Attributes:
        certain: It runs for every request, and has no use outside training.
    """

    node: Any
    certain: bool


class Change(NamedTuple):
    """How an instance's answer changed from one call to another.

    Attributes:
        instances: For each instance, whether its answer changed.
    """

    words: str
    instances: np.ndarray


@dataclasses.dataclass(frozen=True)
class TrainingModeFindings:
    """What a signature's graph shows. With no graph at hand there are none.

    Attributes:
        random: A random op whose numbers reach an output.
        statistics: An op that normalises by the batch.
        padding: An op that pads rows. It is certain if the padding is looked up like a word, and nothing masks it.
        changed: The state that a call changes and that answers depend on.
        written: All the state that a call changes, which includes the moving averages of batch normalisation.
        half_precision: Whether some op computes in 16-bit floats.
        sampled: The outputs that are drawn at random on purpose, and whose changes are therefore no fault.
        is_proved: Whether the graph proves that rows are independent, which clears it of every suspicion.
    """

    random: Suspect | None = None
    statistics: Suspect | None = None
    padding: Suspect | None = None
    changed: tuple[str, ...] = ()
    written: tuple[str, ...] = ()
    half_precision: bool = False
    sampled: tuple[str, ...] = ()
    is_proved: bool = False

    @classmethod
    def of(
        cls, description: Description, signature: Signature, *, allow_sampling: bool = False, proof: Proof | None = None
    ) -> "TrainingModeFindings":
        """Reads a signature's graph. With `allow_sampling`, only the random ops of training count against it."""
        path, top = description.path(signature), description.frame
        outputs, fed = signature.tensors
        changed = tuple(state.changed_by_calls(description, signature))
        kinds = (ops.is_random, ops.is_seeded_random, ops.pads, _takes_statistics)
        worth_following = any(kind(node) for node in path for kind in kinds)
        reaching = list(top.sources(outputs, fed)) if worth_following else []
        samplers = {(frame, node.name) for frame, node in reaching if allow_sampling and _samples(frame, node)}
        random = [_random(frame, node, bool(changed)) for frame, node in reaching if (frame, node.name) not in samplers]
        sampled = []
        if samplers:
            for name, info in signature.outputs.items():
                if any((frame, node.name) in samplers for frame, node in top.sources([info.name], fed)):
                    sampled.append(name)
            read = {node.name for _, node in top.sources(outputs, fed, stop=_uses_a_seed)}
            seeds = {node.name for _, node in reaching} - read
            changed = tuple(name for name in changed if name not in seeds)
        found = cls(
            _likeliest(iter(random)),
            _likeliest(_statistics(frame, node, signature) for frame, node in reaching),
            _likeliest(_padding(frame, node, path) for frame, node in reaching),
            changed,
            tuple(sorted(state.written(description, outputs, fed))) if any(map(ops.writes_state, path)) else (),
            ops.in_half_precision(path),
            tuple(sampled),
        )
        # Training mode is a fault even where it sees one instance at a time.
        is_training = found.random or (found.statistics and found.statistics.certain)
        if not is_training and (proof or prove(description.graph, signature)).holds:
            return dataclasses.replace(found, statistics=None, padding=None, is_proved=True)
        return found

    def findings(self) -> Iterator[Finding]:
        """What is to be said when the model cannot be called."""
        if self.random:
            verb = "change" if self.random.certain else "may change"
            yield self._random(f"Its answers {verb} with the call or the batch.", certain=self.random.certain)
        if self.statistics:
            summary = _OTHER_ROWS if self.statistics.certain else _OTHER_ROWS.replace("depends", "may depend")
            yield self._statistics(summary, certain=self.statistics.certain)
        if self.padding and self.padding.certain:
            yield self._padding()
        if self.changed and not (self.random or self.statistics):
            yield self.state_finding()

    def diagnose(self, repeated: Change | None, mixed: Change | None, *, is_conclusive: bool) -> Finding | None:
        """The fault, given what calls showed.

        Args:
            repeated: The change when the same call was made again.
            mixed: The change when an instance was sent beside other instances.
            is_conclusive: Whether that was tried on instances whose float outputs differ. Equal instances, such as
                words that no vocabulary holds, show nothing, and a class can hide what a float would show.
        """
        if repeated:
            if self.changed and not self.random:
                return self.state_finding(repeated.words)
            return self._random("Its answers change from one call to the next.", repeated.words)
        if mixed:
            if self.statistics and (self.statistics.certain or not self.padding):
                return self._statistics(_OTHER_ROWS, mixed.words)
            if self.random and (self.random.certain or ops.is_seeded_random(self.random.node)):
                return self._random(_OTHER_ROWS, mixed.words)
            if self.padding:
                return self._padding(mixed.words)
            fix = "Look for an op that works across the first axis, or for batch normalisation in training mode."
            return Finding(Fault.DEPENDENT_ROWS, _OTHER_ROWS, (mixed.words, fix))
        hidden = "Its graph is in training mode, though these answers hide it."
        if self.random and self.random.certain:
            return self._random(hidden)
        if self.statistics and self.statistics.certain and (self.written or not is_conclusive):
            return self._statistics(hidden)
        if self.padding and self.padding.certain and not is_conclusive:
            return self._padding()
        return None

    def _random(self, summary: str, change: str = "", *, certain: bool = True) -> Finding:
        source = "Dropout is the usual cause."
        if self.random:
            node = self.random.node
            source = f"It draws random numbers at node {node.name!r}. {node.op} is a random op, as in dropout."
        return Finding(Fault.RANDOM, summary, (change, source, _MODE_FIX), certain)

    def _statistics(self, summary: str, change: str = "", *, certain: bool = True) -> Finding:
        assert self.statistics
        source = (
            f"Node {ops.named(self.statistics.node)} normalises by the batch, as batch normalisation does in training."
        )
        return Finding(Fault.BATCH_STATISTICS, summary, (change, _changes(self.written), source, _MODE_FIX), certain)

    def _padding(self, change: str = "") -> Finding:
        assert self.padding
        source = f"Node {ops.named(self.padding.node)} pads sparse or ragged rows." if self.padding.node else ""
        summary = "Padding counts as data, so an instance's answer depends on the longest instance in its batch."
        return Finding(Fault.PADDING, summary, (change, source, _PADDING_FIX), certain=bool(change))

    def state_finding(self, change: str = "") -> Finding:
        """The fault of a signature that has `changed` state."""
        summary = "Its answers can change from one call to the next: one request can alter the next one's answer."
        return Finding(Fault.CHANGING_STATE, summary, (change, _changes(self.changed)))


def _changes(names: tuple[str, ...]) -> str:
    return f"It keeps state: each call changes {show_names(names[:3])}." if names else ""


def _likeliest(suspects: Iterator[Suspect | None]) -> Suspect | None:
    return max(filter(None, suspects), key=lambda suspect: suspect.certain, default=None)


def _uses_a_seed(node: NodeDef) -> bool:
    return node.op.startswith("Stateless") and (ops.is_seeded_random(node) or "GetKey" in node.op)


def _draws(node: NodeDef) -> bool:
    return ops.draws(node) and not node.op.startswith("Rng")


def _samples(frame: Frame, node: NodeDef) -> bool:
    """Whether a node draws random numbers for another purpose than dropout or augmentation."""
    return _draws(node) and not _is_for_training(frame, node)


def noise_scope(node: NodeDef) -> str | None:
    """The scope of a layer such as `GaussianNoise` or `RandomFlip`, if a node draws its random numbers."""
    if _draws(node) and (found := _TRAINING_NOISE.search(node.name)):
        return node.name[: found.end()] + node.name[found.end() :].partition("/")[0]
    return None


def _is_for_training(frame: Frame, node: NodeDef) -> bool:
    if _TRAINING_NOISE.search(node.name):
        return True
    if "Uniform" not in node.op:
        return False
    if "dropout" in node.name.lower():
        return True
    mask, rate = dropout_masks.made_of(frame, node)
    if mask is None or not (rate is None or 0 <= rate <= 1):
        return False
    return any(use.zeroes for use in dropout_masks.uses(frame, mask))


def _random(frame: Frame, node: NodeDef, seeds_change: bool) -> Suspect | None:
    if not _draws(node):
        return None
    mask, rate = dropout_masks.made_of(frame, node)
    if rate == 0:
        return None
    is_for_training = _is_for_training(frame, node)
    if ops.is_seeded_random(node) and not seeds_change:
        # With a fixed seed and a fixed shape, the numbers are constants, as in a random projection.
        is_constant = frame.constant(node.input[0]) is not None and "dropout" not in node.name.lower()
        if is_constant or not is_for_training:
            return None
    return Suspect(node, is_for_training and frame.always_runs(node) and (rate is not None or mask is None))


def _takes_statistics(node: NodeDef) -> bool:
    if node.op in ops.FUSED_BATCH_NORMS:
        return "is_training" not in node.attr or node.attr["is_training"].b  # Training is that op's default.
    return node.op == "Mean" and node.name.endswith("/mean") and ops.is_in_moments(node.name)


def _statistics(frame: Frame, node: NodeDef, signature: Signature) -> Suspect | None:
    if not _takes_statistics(node):
        return None
    if node.op != "Mean":
        # Keras 2's layer normalisation gives the fused op each row as a channel, with a scale that is filled to fit.
        per_row = "layer_norm" in node.name.lower() or frame.origin(node.input[1])[1].op == "Fill"
        return None if per_row else Suspect(node, frame.always_runs(node))
    axes = frame.constant(node.input[1])
    _, inputs = signature.tensors
    fed = {node_name(tensor) for tensor in inputs}
    if axes is None or 0 not in axes or not any(source.name in fed for _, source in frame.sources(node.input[:1])):
        return None  # Statistics of each row, or of a weight.
    if _BATCH_NORM.search(node.name):
        return Suspect(node, frame.always_runs(node))
    return None if frame.in_loop(node) or signature.fixed_batch == 1 else Suspect(node, False)


def _padding(frame: Frame, node: NodeDef, path: list[NodeDef]) -> Suspect | None:
    if not ops.pads(node):
        return None
    if node.attr["T"].type != dtypes.DTYPES["string"].number:
        return Suspect(node, False)
    later = [reader for _, reader in frame.graph.downstream([node.name], scope=frame.scope)]
    looked_up = any(reader.op.startswith(_LOOKUPS) for reader in later)
    masked = any(reader.op in ("Equal", "NotEqual") for reader in later) or any("Mask" in other.name for other in path)
    return Suspect(node, looked_up and not masked)
