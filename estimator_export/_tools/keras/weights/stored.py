"""The variables of a checkpoint or an export, by the names that the model's code gave them."""

import collections
import dataclasses
import re
from collections.abc import Collection

import numpy as np
import tensorflow as tf

from estimator_export._base import tf_private
from estimator_export._base.graph import variable_names
from estimator_export._base.graph.graph import without_outer_scopes
from estimator_export._base.graph.moving_averages import USUAL_NAME, named_after
from estimator_export._base.models import checkpoint_errors, training_graphs
from estimator_export._base.runtime import locate
from estimator_export._base.runtime.forms import Kind
from estimator_export._base.runtime.locate import PathLike
from estimator_export._tools.keras.weights import spelling
from estimator_export.errors import ModelError

_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"
_SLOT = re.compile(
    rf"(Ada[a-z]+|AdaMax|AdamW|Ftrl|Momentum|ProximalAdagrad|RMSProp|{USUAL_NAME}"
    r"|m|v|vhat|accumulator|accum_grad|accum_var|linear|momentum|rms|mg)(_\d+)?"
)
_COUNTER = re.compile(
    r"(global_step|save_counter|beta[12]_power|beta_[12]|decay|iter|iterations?|learning_rate|momentum|rho|local_step"
    r"|learning_rate_power|l[12]_regularization_strength|beta)(_\d+)?"
)
_NOT_THE_MODELS = re.compile(r"(^|/)(_?optimizer|keras_api|\.OPTIMIZER_SLOT)/|seed_generator")


@dataclasses.dataclass(frozen=True)
class Variable:
    """A stored variable. `key` is the checkpoint's entry that holds the value to use."""

    name: str
    shape: tuple[int, ...]
    key: str
    is_average: bool = False


class Stored:
    """A checkpoint, read one variable at a time.

    Attributes:
        variables: The model's own.
        by_name: These and all the rest, for a caller who names one.
        skipped: The names of the rest: optimizer slots, counters, and moving averages that are not used.
    """

    def __init__(self, path: PathLike, *, moving_averages: bool) -> None:
        self.prefix = _prefix(path)
        with checkpoint_errors.explained(self.prefix):
            self._reader = tf.train.load_checkpoint(self.prefix)
            names = self._names()
            self._listing = self._reader.debug_string()
        shapes = {key: tuple(shape) for key, shape in self._reader.get_variable_to_shape_map().items()}
        keys = {name: key for key, name in names.items()}
        named_shapes = {name: shapes[key] for name, key in keys.items()}
        pairs, averages, are_alone = training_graphs.averages_in(self.prefix, named_shapes, are_wanted=moving_averages)
        if are_alone:
            keys = {_averaged_weight(name, shapes[key]) or name: key for name, key in keys.items()}
        owners = {name: _owner(name, keys) for name in keys}
        owners |= {average: weight for weight, average in pairs}
        self._averaged = {weight for weight, _ in pairs}
        taken = {name: keys[averages.get(name, name)] for name in sorted(keys)}
        self.by_name = {name: Variable(name, shapes[key], key, names[key] != name) for name, key in taken.items()}
        self.variables = [one for one in self.by_name.values() if not (owners[one.name] or _is_bookkeeping(one))]
        if not self.variables:
            raise ModelError(f"{self.prefix} holds no weights.")
        used = {variable.key for variable in self.variables}
        self.skipped = sorted(name for key, name in names.items() if key not in used)

    def value(self, variable: Variable) -> np.ndarray:
        with checkpoint_errors.explained(self.prefix):
            return np.asarray(self._reader.get_tensor(variable.key))

    def parts(self, variable: Variable) -> int:
        """Into how many parts a partitioner has split a variable's rows. The reader lists each under an encoded key."""
        entry = rb"\x00%s\x00\x01.*? \(DT_\w+\) \[(\d+)" % re.escape(variable.key.encode())
        rows = [int(count) for count in re.findall(entry, self._listing, re.DOTALL)]
        return len(rows) if rows and sum(rows) == variable.shape[0] else 1

    def has_average(self, variable: Variable) -> bool:
        return variable.name in self._averaged

    def is_float(self, variable: Variable) -> bool:
        return bool(self._reader.get_variable_to_dtype_map()[variable.key].is_floating)

    def _names(self) -> dict[str, str]:
        """Each numeric entry's name. An object-based checkpoint has paths for keys, and the names on the side."""
        dtypes = self._reader.get_variable_to_dtype_map()
        given = tf_private.variable_names(self._reader)
        uses = collections.Counter(given.values())
        return {
            key: given[key] if given.get(key) and uses[given[key]] == 1 else key.removesuffix(_VALUE)
            for key, dtype in dtypes.items()
            if dtype != tf.string
        }


def _prefix(path: PathLike) -> str:
    form = locate.find_any(path)
    if form.kind not in (Kind.CHECKPOINT, Kind.SAVED_MODEL):
        raise ModelError(f"{form.path} is not a model folder, a checkpoint or an export.")
    return form.prefix if form.kind is Kind.CHECKPOINT else str(form.path / locate.WEIGHTS)


def _owner(name: str, names: Collection[str]) -> str | None:
    """The variable that this one is a slot or an average of. An optimizer may put a scope of its own in front."""
    owner, _, last = variable_names.whole(name).rpartition("/")
    if _SLOT.fullmatch(last):
        return without_outer_scopes(owner, names)
    return owner if owner in names else None


def _averaged_weight(name: str, shape: tuple[int, ...]) -> str | None:
    """The name of the weight that this is the average of. That of a loss or of a batch's moments gives `None`."""
    owner = named_after(name) if name.endswith(USUAL_NAME) else None
    is_weight = owner and (spelling.role(owner.rpartition("/")[2]) or (shape and "moments" not in owner))
    return owner if is_weight else None


def _is_bookkeeping(variable: Variable) -> bool:
    name = variable.name
    is_counter = not variable.shape and _COUNTER.fullmatch(name.rpartition("/")[2])
    return bool(is_counter or _NOT_THE_MODELS.search(f"{variable.key}/{name}") or USUAL_NAME in name)
