"""The public surface, as the lines of `data/public_surface.txt`."""

import dataclasses
import inspect
import re
import typing

import click

import estimator_export as ee
from estimator_export._tools import verify as parity
from estimator_export._tools.keras.weights.report import LoadReport
from estimator_export._tools.verify.report import Identity
from support.paths import DATA


def pinned():
    return (DATA / "public_surface.txt").read_text(encoding="utf-8").splitlines()


def call(name, function):
    signature = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    return name + re.sub(r"<[^<>]*>", "...", str(inspect.Signature(parameters)))


def top_level_names():
    for name in ee.__all__:
        value = getattr(ee, name)
        is_error = inspect.isclass(value) and issubclass(value, Exception)
        yield name if is_error or inspect.ismodule(value) else call(name, value)
    yield call("Image.decode", ee.Image.decode)
    yield call("Predictor.predict", ee.Predictor.predict)
    yield call("batch.Predict", ee.batch.Predict.__init__)


def flags(command, path=""):
    """Each command with each spelling of its options, such as `local predict --model-dir`."""
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from flags(command.get_command(context, name), f"{path}{name} ")
    else:
        options = (option for option in command.params if isinstance(option, click.Option))
        yield from (path + spelling for option in options for spelling in (*option.opts, *option.secondary_opts))


def report_fields():
    """What `verify` and `load_checkpoint` return."""
    for cls in (parity.Report, parity.Cause, parity.Difference, Identity, LoadReport):
        yield from (f"{cls.__name__}.{field.name}" for field in dataclasses.fields(cls) if field.name[0] != "_")
    yield from (f"Report.{name}" for name, value in vars(parity.Report).items() if isinstance(value, property))
    kinds = typing.get_args(typing.get_type_hints(parity.Cause)["kind"])
    yield from (f"Cause.kind = {kind!r}" for kind in kinds)


def namespaces(module, path):
    """`{path: module}` for a module and for each one that its `__all__` leads to."""
    found = {path: module}
    for name in module.__all__:
        if inspect.ismodule(value := getattr(module, name)):
            found |= namespaces(value, f"{path}.{name}")
    return found


def estimator_names():
    """Each name in the `estimator` namespaces. An object is described at its first path; the others are aliases."""
    values = {
        f"{path}.{name}": getattr(module, name)
        for path, module in sorted(namespaces(ee.estimator, "estimator").items())
        for name in sorted(module.__all__)
    }
    first_paths = {}
    for path, value in values.items():
        first_paths.setdefault(id(value), path)
    for path, value in values.items():
        if first_paths[id(value)] != path:
            yield f"{path} = {first_paths[id(value)]}"
        elif inspect.ismodule(value) or not _is_ours(value):
            yield path  # The signatures of TensorFlow's own classes depend on its version.
        elif inspect.isclass(value):
            yield from _class_lines(path, value, first_paths)
        else:
            yield call(path, value)


def functions_and_classes():
    """`{path: value}` for each public function and class that is ours, at its first path."""
    values = {name: getattr(ee, name) for name in ee.__all__} | {"batch.Predict": ee.batch.Predict}
    for path, module in sorted(namespaces(ee.estimator, "estimator").items()):
        values |= {f"{path}.{name}": getattr(module, name) for name in sorted(module.__all__)}
    found = {}
    for path, value in values.items():
        if not inspect.ismodule(value) and _is_ours(value) and value not in found.values():
            found[path] = value
    return found


def _is_ours(value):
    return value.__module__.startswith("estimator_export")


def _class_lines(path, cls, public_paths):
    """The constructor, the topmost public base class, and the members that are not inherited from that."""
    yield call(path, cls)
    base = next((base for base in reversed(cls.__mro__[1:]) if id(base) in public_paths), object)
    if base is not object:
        yield f"{path} extends {public_paths[id(base)]}"
    own_classes = [own for own in cls.__mro__ if own not in base.__mro__ and _is_ours(own)]
    for name in {name for own in own_classes for name in vars(own)} - set(dir(base)):
        if name.startswith("_"):
            continue
        member = getattr(cls, name)
        if inspect.isfunction(member) or inspect.ismethod(member):
            yield call(f"{path}.{name}", member)
        elif isinstance(member, str | int):
            yield f"{path}.{name} = {member!r}"
        else:
            yield f"{path}.{name}"
