"""Which signatures have their requests merged, and why."""

import contextlib
import dataclasses

from estimator_export._base.checks.probe import Probe, synthetic_batches
from estimator_export._base.graph import row_counts
from estimator_export._base.graph.independence.proof import Proof, prove
from estimator_export._base.graph.training_mode import TrainingModeFindings
from estimator_export._base.runtime.model import Model
from estimator_export._base.wire import mismatch
from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.signature import Signature
from estimator_export.errors import Error

_ASSUMED = "--enable_batching assumes that they are. A probe found nothing against that, and cannot rule it out."
_HOW_TO_VOUCH = "If you know that they are, --enable_batching merges the requests."


@dataclasses.dataclass(frozen=True)
class Decision:
    """Whether a signature's requests are merged.

    Attributes:
        reason: Sentences for the log.
        proof: What a request must be covered by, unless the user vouches for the model.
        is_surprise: The user or the graph said that it is safe, and something showed otherwise.
    """

    merges: bool
    reason: str
    proof: Proof | None = None
    is_surprise: bool = False

    def allows(self, signature: Signature, feeds: Feeds) -> bool:
        """Whether one request may share a call. Any but the declared shapes could mix callers' values."""
        are_rows = self.proof.covers(feeds) if self.proof else mismatch.are_rows(signature, feeds)
        return self.merges and are_rows and all(map(len, feeds.values()))


def decide(model: Model, signature: Signature, warm_up: Feeds | None, *, is_assumed: bool) -> Decision:
    """Merges where the graph proves that rows are independent or that `is_assumed`, unless a probe refutes it.

    Args:
        warm_up: One of the model's own warm-up requests, which has real instances to probe with.
    """
    proof = prove(model.description.graph, signature)
    if not (proof.holds or is_assumed):
        return Decision(False, f"{proof} {_HOW_TO_VOUCH}")
    if proof.holds:
        against, _ = _probe(
            model, signature, warm_up, TrainingModeFindings.of(model.description, signature, proof=proof)
        )
    else:
        against = obstacle(model, signature, warm_up)
    if against:
        return Decision(False, against, is_surprise=True)
    return Decision(True, str(proof) if proof.holds else f"{proof} {_ASSUMED}", None if is_assumed else proof)


def obstacle(model: Model, signature: Signature, warm_up: Feeds | None) -> str | None:
    """Why merging would change the replies of a signature that has no proof, if the graph or a probe shows that."""
    inputs, outputs = signature.inputs.values(), signature.outputs
    if signature.unbatched or any(info.shape is not None and info.shape[:1] != (None,) for info in inputs):
        return "An input or an output has no batch axis, or one of a fixed size."
    if signature.key in model.stateful:
        return "It keeps state or has a random op."
    if not signature.has_open_axis:
        for name, info in outputs.items():
            if info.shape and None in info.shape[1:]:
                return f"Output {name!r} has a length that may be that of the batch's longest row."
    other_rows = None
    if chosen := row_counts.chooser(model.description.frame, signature):
        other_rows = f"The number of rows in output {chosen[0]!r} depends on the values, through the op {chosen[1]}."
    training_mode = TrainingModeFindings.of(model.description, signature)
    against, probed = _probe(model, signature, warm_up, training_mode, why_reshaped=other_rows)
    if against or other_rows:
        return against or other_rows
    if not probed and (training_mode.padding or any(info.shape is None for info in outputs.values())):
        return "It pads rows or has an output of unknown shape, and refuses the probe. Add a warm-up request."
    return next((str(finding) for finding in training_mode.findings() if finding.certain or not probed), None)


def _probe(
    model: Model,
    signature: Signature,
    warm_up: Feeds | None,
    training_mode: TrainingModeFindings,
    why_reshaped: str | None = None,
) -> tuple[str | None, bool]:
    """What a probe finds against merging, and whether the model answered it."""
    probed = False
    for batches in ([warm_up] if warm_up else [], synthetic_batches(signature)):
        for feeds in batches:
            with contextlib.suppress(Error):
                found = Probe(model, signature, feeds, training_mode).against_sharing()
                if isinstance(found, str):
                    return why_reshaped or f"The shape of output {found!r} changes with the batch.", True
                if found:
                    return str(found), True
                probed = True
                break
    return None, probed
