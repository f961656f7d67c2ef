"""Every name that `--tf1` provides takes the arguments that it took in TensorFlow 1.15.5, with the same defaults."""

import json

import pytest

from support import warm
from support.paths import DATA

PROGRAM = DATA / "contrib" / "signatures.py"
CALLED_BY_KERAS = ("build", "call")  # With positional arguments.

_INTERNAL = "tensorflow_estimator.python.estimator"
_MONITOR = "contrib.learn.monitors.ValidationMonitor"
_MONITOR_METHODS = (
    "epoch_begin epoch_end every_n_post_step every_n_step_begin every_n_step_end post_step run_on_all_workers "
    "step_begin step_end"
)
# Each difference that stays, by the first of the name's paths and without `tensorflow.`.
KNOWN = {
    # These follow a later release: tf.estimator 2.15, TensorFlow, tf-slim or TensorBoard.
    "estimator.DNNLinearCombinedEstimator": "linear_sparse_combiner has moved",
    f"{_INTERNAL}.api._v2.estimator.DNNLinearCombinedEstimator": "linear_sparse_combiner has moved",
    f"{_INTERNAL}.head.base_head.validate_v2_optimizer": "no optimzier; needs optimizer",
    "contrib.slim.python.slim.nets.inception_v3.inception_v3": "scope has moved",
    "contrib.tensorboard.plugins.projector.visualize_embeddings": "no summary_writer; needs logdir",
    # `None` means what the old default did.
    "contrib.data.make_batched_features_dataset": "reader=None, was <TFRecordDatasetV1>",
    "contrib.tfprof.model_analyzer.print_model_analysis": "tfprof_options=None, was 0",
    # A subclass defines them.
    f"{_INTERNAL}.canned.head._Head.name": "missing",
    f"{_INTERNAL}.canned.head._Head.logits_dimension": "missing",
    # Left out.
    "contrib.distribute.ParameterServerStrategy.make_dataset_iterator": "missing",
    "contrib.training.HParams.from_proto": "missing",
    "contrib.training.HParams.to_proto": "missing",
    # It is a hook here, without the methods through which contrib.learn's own estimators called a monitor.
    f"{_MONITOR}.begin": "no max_steps",
    f"{_MONITOR}.end": "session=, was None",
    **{f"{_MONITOR}.{name}": "missing" for name in _MONITOR_METHODS.split()},
}


def faults(old, new):
    """Why a call that fitted the arguments `old` would fail with `new`, or mean something else."""
    old_names, new_names = ([word.partition("=")[0] for word in words] for words in (old, new))
    defaults = dict(word.partition("=")[::2] for word in new)
    for position, word in enumerate(old):
        name, _, default = word.partition("=")
        if name in ("*", "**"):
            continue
        if name not in defaults:
            if not {"*", "**"} <= set(new):
                yield f"no {name}"
        elif new_names.index(name) != position and "*" not in old[:position]:
            yield f"{name} has moved"
        elif default and default != defaults[name]:
            yield f"{name}={defaults[name]}, was {default}"
    if not {"*", "**"} <= set(old):
        yield from (f"needs {word}" for word in new if word not in (*old_names, "*", "**") and "=" not in word)


def differences(recorded, current):
    """The faults of each name, or of each of its methods. A name that is another's alias in both is listed once."""
    found, seen = {}, set()
    for path in current:
        old_path, new_path = (table[path] if isinstance(table[path], str) else path for table in (recorded, current))
        if (old_path, new_path) in seen or not recorded[old_path]:
            continue
        seen.add((old_path, new_path))
        new = current[new_path]
        for member, old in recorded[old_path].items():
            if member not in new:
                wrong = ["missing"]
            elif old is not None and member not in CALLED_BY_KERAS:
                wrong = list(faults(old, new[member] or []))
            else:
                wrong = []
            if wrong:
                found[f"{path.removeprefix('tensorflow.')}.{member}".rstrip(".")] = "; ".join(wrong)
    return found


def test_every_name_takes_the_arguments_of_1_15(tmp_path):
    recorded = json.loads(PROGRAM.with_suffix(".json").read_text(encoding="utf-8"))
    current = json.loads(warm.run_command("--tf1", PROGRAM, cwd=tmp_path).stdout.splitlines()[-1])
    assert [path for path in current if path not in recorded] == [], "Record these: see data/contrib/README.md."
    assert differences(recorded, current) == KNOWN


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ("a b=1 c=None", []),
        ("* **", []),
        ("a", ["no b"]),
        ("a c=None b=1", ["b has moved"]),
        ("a b=2", ["b=2, was 1"]),
        ("a b", ["b=, was 1"]),
        ("x b=1", ["no a", "needs x"]),
    ],
)
def test_each_kind_of_difference_is_found(new, expected):
    assert list(faults(["a", "b=1"], new.split())) == expected
