"""Probe batches: a few distinct rows on which a new export is tried before it appears."""

import logging
from typing import Any

import tensorflow as tf

from estimator_export.errors import Error
from estimator_export.inputs import ServingInputFn
from estimator_export.runtime import independence, locate
from estimator_export.runtime.model import Model
from estimator_export.wire.files.paths import is_uri
from estimator_export.wire.instances import Feeds
from estimator_export.wire.signature import Signature

ROWS = 4

_log = logging.getLogger(__name__)


def described(serving_input_fn: Any, signature: Signature) -> Feeds | None:
    """The batch that one of our own `serving_input_fn`s makes for itself, if it is what this signature takes."""
    sample = serving_input_fn.sample(ROWS) if isinstance(serving_input_fn, ServingInputFn) else None
    if sample is not None and len(sample) == len(signature.inputs) == 1:  # Classify and regress rename their input.
        return dict(zip(signature.inputs, sample.values(), strict=True))
    return sample if sample is not None and sample.keys() == signature.inputs.keys() else None


def certify_export(folder: locate.PathLike, serving_input_fn: Any) -> None:
    """Records, in an export that is not yet published, the signatures whose rows a server may batch.

    It never fails: with no descriptions to make a probe from, or an export that cannot be tried here, nothing is
    recorded, and a server then keeps requests apart.
    """
    if not isinstance(serving_input_fn, ServingInputFn) or is_uri(folder):
        return
    try:
        model = Model(folder)
        if (model.folder / "saved_model.pb").exists():
            probes = {key: described(serving_input_fn, signature) for key, signature in model.signatures.items()}
            independence.certify(model, {key: feeds for key, feeds in probes.items() if feeds is not None})
    except (Error, tf.errors.OpError) as error:
        _log.debug("The export's rows were not tested for independence: %s", error)
