"""The arguments and defaults of every name that `run --tf1` provides, beyond TensorFlow's own `compat.v1`.

Under `run --tf1` it prints them as JSON. On TensorFlow 1.15.5 it reads that from stdin, and writes signatures.json with
what the same names take there.
"""

import enum
import importlib
import inspect
import json
import os
import re
import sys

import tensorflow as tf

RECORD = os.path.splitext(os.path.abspath(__file__))[0] + ".json"
NAMESPACES = ["", ".experimental", ".export", ".inputs", ".tpu"]
# Methods that a class only inherits from these are TensorFlow's business, or Python's.
FOREIGN = ("builtins", "collections", "enum", "typing", "tensorflow.python.", "keras", "tf_keras")


def provided():
    from estimator_export.legacy.old_names import contrib_paths, estimator_paths

    paths = ["tensorflow.estimator" + section for section in NAMESPACES] + list(contrib_paths.modules())
    paths += [path for path in estimator_paths.modules() if path.startswith("tensorflow_estimator.python.estimator.")]
    for path in paths:
        module = __import__(path, globals(), fromlist=("__name__",))
        is_slims = module.__name__.startswith("tf_slim")
        for name in dir(module):
            value = getattr(module, name, None)
            is_own = getattr(value, "__module__", None) == module.__name__ and not name.startswith("_")
            if callable(value) and not name.startswith(("__", "_module")) and (is_own or not is_slims):
                yield path + "." + name, value


def in_1_15(paths):
    for path in paths:
        parts = path.split(".")
        value = importlib.import_module(parts[0])
        try:
            for count, part in enumerate(parts[1:], 2):
                value = getattr(value, part, None) or importlib.import_module(".".join(parts[:count]))
        except ImportError:
            value = None
        yield path, value


def default(value):
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, tf.DType):
        return value.name
    if isinstance(value, (bool, str, type(None))):
        return repr(value)
    if isinstance(value, (int, float)):
        return "%g" % value
    if isinstance(value, (list, tuple)):
        return "[%s]" % " ".join(map(default, value))
    return "<%s>" % getattr(value, "__name__", type(value).__name__).lstrip("_")


def arguments(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # Written in C.
        return ["*", "**"]
    words = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    plain = [one for one in parameters if one.name not in ("self", "cls", "_cls")]
    return [words.get(p.kind) or p.name + ("" if p.default is p.empty else "=" + default(p.default)) for p in plain]


def describe(value, every_method):
    """The arguments of a call, under "", and those of a class's public methods. A property has `None`."""
    if hasattr(value, "DESCRIPTOR"):  # A protocol buffer.
        return {}
    if not inspect.isclass(value):
        return {"": arguments(value)}
    found = {"": arguments(value.__new__ if issubclass(value, tuple) else value.__init__)}
    for kind in value.__mro__:
        if every_method or not kind.__module__.startswith(FOREIGN):
            for name in [name for name in vars(kind) if name == "__call__" or not name.startswith("_")]:
                member = getattr(value, name, None)
                found[name] = arguments(member) if inspect.isroutine(member) else None
        if kind.__module__.startswith("estimator_export") and "__init__" in vars(kind):
            for name in re.findall(r"self\.([a-z]\w*)", inspect.getsource(kind.__init__)):
                found.setdefault(name, None)  # An attribute does for a property.
    return found


def described(pairs, every_method):
    """Each name's description, or the name that stands for the same thing. One that is not there has `None`."""
    found, first = {}, {}
    for path, value in pairs:
        same = first.setdefault(id(value), (path, value))[0]
        found[path] = None if not callable(value) else describe(value, every_method) if same == path else same
    return found


if "estimator_export" in sys.modules:
    print(json.dumps(described(provided(), every_method=True)))
else:
    assert tf.__version__ == "1.15.5", "This needs the real TensorFlow 1.15.5."
    recorded = described(in_1_15(json.loads(sys.stdin.readlines()[-1])), every_method=False)
    with open(RECORD, "w") as file:
        file.write("{\n%s\n}\n" % ",\n".join(" %s: %s" % tuple(map(json.dumps, item)) for item in recorded.items()))
