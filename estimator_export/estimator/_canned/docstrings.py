"""The parts of `help()` that the canned models share: each argument, and how a 1.x model differs."""

import inspect
import textwrap
from typing import TypeVar

_Class = TypeVar("_Class", bound=type)
_EXAMPLES = "\n\nExamples:\n"

_OPTIMIZER = '"Adagrad", "Adam", "Ftrl", "RMSProp" or "SGD"; a Keras 2 or 1.x optimizer; or a function that makes one.'
_ARGUMENTS = {
    "activation_fn": "the hidden layers' activation.",
    "batch_norm": "whether each hidden layer ends in batch normalization.",
    "config": "a `RunConfig`.",
    "dnn_feature_columns": "the network's dense feature columns.",
    "dropout": "the share of each hidden layer's outputs to drop in training.",
    "feature_columns": "the `tf.feature_column`s that read the features. A DNN takes only dense ones.",
    "head": "what turns the logits into predictions and a loss, such as `RegressionHead()`.",
    "hidden_units": "the size of each hidden layer.",
    "input_layer_partitioner": "splits the variables that grow with a vocabulary among parameter servers.",
    "label_dimension": "how many numbers a label has.",
    "label_vocabulary": "the classes' names, if labels are strings. Otherwise labels are class numbers.",
    "linear_feature_columns": "the linear half's feature columns, dense or categorical.",
    "loss_reduction": "how a batch's losses become one number.",
    "model_dir": "the folder for checkpoints, events and exports. By default the config's, or a temporary one.",
    "n_classes": "how many classes there are.",
    "optimizer": _OPTIMIZER,
    "partitioner": "splits the weights among parameter servers.",
    "sparse_combiner": '"sum", "mean" or "sqrtn": how to merge the weights of an example\'s values in one column.',
    "warm_start_from": "a checkpoint, a SavedModel or `WarmStartSettings`, used while `model_dir` has no checkpoint.",
    "weight_column": "the name of the feature that weighs each example, or a `numeric_column`.",
}


def with_arguments(cls: _Class) -> _Class:
    """Puts the constructor's arguments into a class's docstring, between its summary and its example."""
    summary, _, example = inspect.cleandoc(cls.__doc__ or "").partition(_EXAMPLES)
    cls.__doc__ = f"{summary}\n\n{_arguments(inspect.signature(cls))}{_EXAMPLES}{example}"
    return cls


def in_1x(twin: type, signature: inspect.Signature) -> str:
    """The docstring of the 1.x model that has this signature, from that of its 2.x twin."""
    name, text = twin.__name__, twin.__doc__ or ""
    summary = text.partition("\n")[0]
    example = text.partition(_EXAMPLES)[2].replace(f"estimator.{name}(", f"estimator.v1.{name}(")
    differences = "\n".join(f"- {line}" for line in _differences(name, signature))
    return (
        f"{summary}\n\nThis is the 1.x model. To resume a checkpoint, use the API that wrote it.\n"
        f"It differs from `estimator.{name}` in these ways:\n\n{differences}\n\n"
        f"{_arguments(signature)}{_EXAMPLES}{example}"
    )


def _differences(name: str, signature: inspect.Signature) -> list[str]:
    lines = []
    if "loss_reduction" in signature.parameters:  # Otherwise the head decides.
        lines.append("By default the loss is the sum over the batch, not the mean.")
    lines.append("An optimizer's name means the one in `tf.compat.v1.train`, not Keras 2's.")
    if "hidden_units" in signature.parameters:
        lines.append("Such an optimizer has the learning rate 0.05, not Keras's default (0.001 for Adagrad).")
    lines.append("On resuming, its learning rate is the code's, not the checkpoint's.")
    if not name.startswith("Baseline"):
        lines.append("It takes a partitioner, and the 1.x `shared_embedding_columns`.")
    return lines


def _arguments(signature: inspect.Signature) -> str:
    lines = ["Args:"]
    for name in signature.parameters:
        if name != "self":
            meaning = _ARGUMENTS.get(name) or _ARGUMENTS[name.removeprefix("dnn_").removeprefix("linear_")]
            lines += textwrap.wrap(f"{name}: {meaning}", 112, initial_indent=" " * 4, subsequent_indent=" " * 8)
    return "\n".join(lines)
