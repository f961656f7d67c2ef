"""From a receiver and a model's export outputs to SignatureDefs."""

import logging
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from estimator_export._base.graph.building import marks
from estimator_export._base.graph.building.tensors import nodes_behind, tensor_names, with_passthrough
from estimator_export._base.graph.ops import placeholders_among
from estimator_export._base.tf_private import ClassificationOutput, ExportOutput, PredictOutput, RegressionOutput
from estimator_export._base.wire.messages import SignatureDef, TensorInfo
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE, show_names
from estimator_export.inputs.receivers import BARE_FEATURE, builder_of

_log = logging.getLogger(__name__)


class _Unservable(Exception):
    """Why one signature is left out of the export."""


def build_signatures(
    receiver: Any, outputs: Mapping[str, ExportOutput], *, serving: bool = True
) -> dict[str, SignatureDef]:
    """Pairs each output with the receiver's tensors and with each of its alternatives.

    A pair that could not be served is left out. The default one stays if all that it lacks is a placeholder's value:
    clients would call it, so the check must find that fault.

    Args:
        receiver: anything with `receiver_tensors`, and optionally `receiver_tensors_alternatives` and `passthrough`.
        outputs: the export outputs, by signature name.
        serving: false for a training or evaluation graph, whose signatures are not TF Serving's.
    """
    groups = {"": receiver.receiver_tensors}
    for name, tensors in (getattr(receiver, "receiver_tensors_alternatives", None) or {}).items():
        groups[f"{name or None}:"] = tensors
    passthrough = getattr(receiver, "passthrough", None) or {}
    if serving:
        features = getattr(receiver, "features", {})
        marks.mark_features(features if isinstance(features, Mapping) else {BARE_FEATURE: features})

    signatures = {}
    dropped: dict[str, list[str]] = {}
    methods = {key for key, output in outputs.items() if not isinstance(output, PredictOutput)}
    for prefix, tensors in groups.items():
        inputs = dict(tensors) if isinstance(tensors, Mapping) else {"input": tensors}
        # An alternative that does not receive a key has none to give back.
        copied = {name: key for name, key in passthrough.items() if not (prefix and _unfed(tensor_names(key), inputs))}
        for key, output in outputs.items():
            name = f"{prefix}{key or None}"
            if copied and isinstance(output, PredictOutput):
                output = PredictOutput(with_passthrough(output.outputs, copied, f"signature {name!r}"))
            try:
                signatures[name] = _signature(output, inputs, serving, keep_unfed=name == DEFAULT_SIGNATURE)
            except _Unservable as reason:
                dropped.setdefault(str(reason), []).append(name)
    if builder := builder_of(receiver):
        _keep_request_format(signatures, dropped, builder)
    for why, names in dropped.items():
        # A canned model always offers signatures for tf.Example records, which a builder of other requests rules out.
        is_expected = builder and DEFAULT_SIGNATURE in signatures and methods.issuperset(names)
        level = logging.INFO if is_expected else logging.WARNING
        _log.log(level, "Signature %s dropped from the export: %s", ", ".join(map(repr, names)), why)
    return signatures


def _keep_request_format(signatures: dict[str, SignatureDef], dropped: dict[str, list[str]], builder: Any) -> None:
    """Lets a canned model, whose default signature is for `tf.Example`, answer the request that a builder describes."""
    if "predict" not in signatures:
        return
    default, fields = signatures.get(DEFAULT_SIGNATURE), sorted(signatures["predict"].inputs)
    if default is None:
        signatures[DEFAULT_SIGNATURE] = signatures["predict"]
        for why in list(dropped):
            dropped[why] = [name for name in dropped[why] if name != DEFAULT_SIGNATURE]
            if not dropped[why]:
                del dropped[why]
    elif sorted(default.inputs) != fields and not builder.takes_examples:
        _log.warning(
            "Signature %r is a %s signature, whose input is always called 'inputs', so it does not take %s. Send "
            '"signature_name": "predict" (--signature-name predict), or give the serving_input_fn '
            "passthrough=['key'], which makes 'predict' the default.",
            DEFAULT_SIGNATURE,
            default.method_name.rpartition("/")[2],
            show_names(fields),
        )


def _signature(output: ExportOutput, inputs: dict[str, tf.Tensor], serving: bool, *, keep_unfed: bool) -> SignatureDef:
    if isinstance(output, ClassificationOutput | RegressionOutput):
        dtypes = {name: tensor.dtype.name for name, tensor in inputs.items()}
        if list(dtypes.values()) != ["string"]:
            raise _Unservable(
                f"classify and regress signatures take exactly one string input, and the receiver has {dtypes}. "
                "Use a predict signature, or a receiver that parses tf.Example."
            )
    try:
        signature = output.as_signature_def(inputs)
    except ValueError as error:
        raise _Unservable(error) from error
    for info in signature.outputs.values():
        if info.name in tensor_names(inputs):  # TF Serving cannot fetch a tensor that it also feeds.
            info.name = tf.identity(tf.compat.v1.get_default_graph().get_tensor_by_name(info.name)).name
    results = [name for info in signature.outputs.values() for name in _names_in(info)]
    if not keep_unfed and (unfed := _unfed(results, inputs)):
        raise _Unservable(
            f"it depends on the placeholder {', '.join(map(repr, unfed))}, which is not among its inputs "
            f"{sorted(inputs)}. Add it to the receiver's tensors, or give it a default."
        )
    if serving and not tf.compat.v1.saved_model.is_valid_signature(signature):
        raise _Unservable("it is not a valid predict, classify or regress signature.")
    return signature


def _names_in(info: TensorInfo) -> list[str]:
    """The names of the dense tensors that make up a `TensorInfo`."""
    if info.HasField("coo_sparse"):
        sparse = info.coo_sparse
        return [sparse.indices_tensor_name, sparse.values_tensor_name, sparse.dense_shape_tensor_name]
    return [part.name for part in info.composite_tensor.components or [info]]


def _unfed(results: list[str], inputs: dict[str, tf.Tensor]) -> list[str]:
    """The placeholders that `results` need and `inputs` do not supply."""
    return placeholders_among(nodes_behind(results, tensor_names(inputs)).values())
