"""tf.contrib.predictor: a signature as a function from a dict of batches to a dict of arrays."""

import dataclasses
import os
from collections.abc import Callable, Mapping

import numpy as np
import tensorflow as tf
import tensorflow.compat.v1 as v1
from numpy.typing import ArrayLike

from estimator_export._base.runtime.locate import PathLike
from estimator_export._base.wire.messages import Message, SignatureDef
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE
from estimator_export.errors import ConfigError, ModelError, RequestError
from estimator_export.estimator._common.reporting import without_our_deprecations
from estimator_export.estimator._estimator import Estimator
from estimator_export.estimator._graphs import serving_spec
from estimator_export.estimator._modes import untrained
from estimator_export.estimator._saving import damage
from estimator_export.inputs.receivers import Receiver


@dataclasses.dataclass(frozen=True, eq=False)
class Predictor:
    """A loaded signature. Programs reach into its session and tensors, so it cannot be built on `ee.Predictor`."""

    graph: tf.Graph = dataclasses.field(repr=False)
    session: v1.Session = dataclasses.field(repr=False)
    feed_tensors: dict[str, tf.Tensor]
    fetch_tensors: dict[str, tf.Tensor]

    def __call__(self, input_dict: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
        if unknown := [name for name in input_dict if name not in self.feed_tensors]:
            raise RequestError(f"The signature's inputs are {sorted(self.feed_tensors)}, got {unknown}.")
        feeds = {self.feed_tensors[name]: value for name, value in input_dict.items() if value is not None}
        return self.session.run(self.fetch_tensors, feeds)


def from_saved_model(
    export_dir: PathLike,
    signature_def_key: str | None = None,
    signature_def: SignatureDef | None = None,
    input_names: Mapping[str, str] | None = None,
    output_names: Mapping[str, str] | None = None,
    tags: str | None = None,
    graph: tf.Graph | None = None,
    config: v1.ConfigProto | None = None,
) -> Predictor:
    """Loads a SavedModel. The signature is given by key, as a `SignatureDef`, or as two dicts of tensor names."""
    ways = sum(way is not None for way in (signature_def_key, signature_def, input_names))
    if ways > 1 or (input_names is None) != (output_names is None):
        raise ConfigError("Give at most one of signature_def_key, signature_def, and input_names with output_names.")
    session = v1.Session(graph=graph or tf.Graph(), config=config)
    with session.graph.as_default(), without_our_deprecations():
        tag_set = [tag.strip() for tag in (tags or "serve").split(",")]
        signatures = v1.saved_model.load(session, tag_set, os.fsdecode(export_dir)).signature_def
    if input_names is None or output_names is None:
        key = signature_def_key or DEFAULT_SIGNATURE
        signature = signature_def or signatures.get(key) or signatures.get(f"default_input_alternative:{key}")
        if signature is None:
            raise ModelError(
                f"The export has no signature {key!r}. Pass one of {sorted(signatures)} as signature_def_key."
            )
        input_names, output_names = _names(signature.inputs), _names(signature.outputs)
    return _bound(session, input_names, output_names)


def from_estimator(
    estimator: Estimator,
    serving_input_receiver_fn: Callable[[], Receiver],
    output_key: str | None = None,
    graph: tf.Graph | None = None,
    config: v1.ConfigProto | None = None,
) -> Predictor:
    """Loads an Estimator's latest checkpoint, with the signature `output_key`."""
    graph = graph or tf.Graph()
    with graph.as_default(), without_our_deprecations():
        receiver, spec = serving_spec(estimator, serving_input_receiver_fn)
        key = output_key or DEFAULT_SIGNATURE
        if key not in spec.export_outputs:
            raise ModelError(
                f"The model has no signature {key!r}. Pass one of {sorted(spec.export_outputs)} as output_key."
            )
        signature = spec.export_outputs[key].as_signature_def(receiver.receiver_tensors)
        checkpoint = damage.trained_checkpoint(estimator)
        untrained.refuse_first_checkpoint(estimator, spec.scaffold, _names(signature.outputs).values(), checkpoint)
        session = v1.train.ChiefSessionCreator(spec.scaffold, "", config, None, checkpoint).create_session()
    return _bound(session, _names(signature.inputs), _names(signature.outputs))


def _names(infos: Mapping[str, Message]) -> dict[str, str]:
    return {key: info.name for key, info in infos.items()}


def _bound(session: v1.Session, *sides: Mapping[str, str]) -> Predictor:
    feeds, fetches = ({key: session.graph.get_tensor_by_name(name) for key, name in side.items()} for side in sides)
    return Predictor(session.graph, session, feeds, fetches)
