"""Which signatures keep their requests apart although `--enable_batching` is given."""

import contextlib

from estimator_export._base.checks import compare
from estimator_export._base.checks.probe import Probe, synthetic_batches
from estimator_export._base.graph import row_counts
from estimator_export._base.graph.training_mode import TrainingModeFindings
from estimator_export._base.runtime.model import Model
from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.signature import Signature
from estimator_export.errors import Error

GAIN = (
    "Requests are not merged. --enable_batching can answer several times as many: two to four times on a small image "
    "model. It assumes that an instance's answer never depends on the other instances in its batch."
)
ASSUMPTION = (
    "--enable_batching merges concurrent requests, for several times the throughput. It assumes that an instance's "
    "answer never depends on the other instances in its batch. A probe looks for that, and cannot rule it out."
)


def obstacle(model: Model, signature: Signature, warm_up: Feeds | None) -> str | None:
    """Why merging requests would change their replies, if the graph or a probe shows that it would.

    Args:
        warm_up: One of the model's own warm-up requests, which has real instances to probe with.
    """
    inputs, outputs = signature.inputs.values(), signature.outputs
    if signature.unbatched or any(info.shape is not None and info.shape[:1] != (None,) for info in inputs):
        return "An input or an output has no batch axis, or one of a fixed size."
    if signature.key in model.stateful:
        return "It keeps state or has a random op."
    if not any(info.shape is None or None in info.shape[1:] for info in inputs):
        for name, info in outputs.items():
            if info.shape and None in info.shape[1:]:
                return f"Output {name!r} has a length that may be that of the batch's longest row."
    other_rows = None
    if chosen := row_counts.chooser(model.description.frame, signature):
        other_rows = f"The number of rows in output {chosen[0]!r} depends on the values, through the op {chosen[1]}."
    training_mode = TrainingModeFindings.of(model.description, signature)
    probed = False
    for batches in ([warm_up] if warm_up else [], synthetic_batches(signature)):
        for feeds in batches:
            with contextlib.suppress(Error):
                probe = Probe(model, signature, feeds, training_mode)
                if finding := probe.diagnose(compare.TOLERANCE):
                    return str(finding)
                if reshaped := probe.reshaped_output():
                    return other_rows or f"The shape of output {reshaped!r} changes with the batch."
                probed = True
                break
    if other_rows:
        return other_rows
    if not probed and (training_mode.padding or any(info.shape is None for info in outputs.values())):
        return "It pads rows or has an output of unknown shape, and refuses the probe. Add a warm-up request."
    return next((str(finding) for finding in training_mode.findings() if finding.certain or not probed), None)
