"""Flags that several commands share."""

import contextlib
import dataclasses
import importlib
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from estimator_export.errors import ConfigError

if TYPE_CHECKING:
    from estimator_export._base.models.options import ModelOptions
    from estimator_export._base.wire.readers.instance_files import InstanceFile

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def together(*options: Decorator) -> Decorator:
    """One decorator for several flags."""

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


signature_name = click.option(
    "--signature-name", metavar="NAME", help="By default the only signature, or else serving_default."
)

model_dir = click.option(
    "--model-dir", required=True, metavar="DIR", help="A SavedModel, or a folder of versions for the newest."
)

tolerance = click.option(
    "--tolerance", type=click.FloatRange(min=0), default=1e-4, show_default=True, help="For the check."
)

imports = click.option(
    "--import",
    "imports",
    metavar="MODULE",
    multiple=True,
    help="Import a package that registers the model's ops, such as tensorflow_text. May be repeated.",
)

enable_batching = click.option(
    "--enable-batching",
    is_flag=True,
    help="Let instances share calls although the graph does not prove them independent.",
)

instance_files = together(
    click.option("--json-instances", metavar="FILE", help="One JSON instance a line. - is stdin."),
    click.option("--text-instances", metavar="FILE", help="One string a line, such as a CSV row. - is stdin."),
    click.option("--json-request", metavar="FILE", help='One request, {"instances": [...]}. - is stdin.'),
)


def _tensors(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str] | None:
    if not given:
        return None
    from estimator_export._base.graph.graph import default_names

    named = (text.rpartition("=") for text in given if "=" in text)
    tensors = {name: tensor for name, _, tensor in named} | default_names([text for text in given if "=" not in text])
    if not all([*tensors, *tensors.values()]) or len(tensors) < len(given):
        raise click.BadParameter("expected NAME=TENSOR or TENSOR, once for each name.")
    return tensors


def _values(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str] | None:
    pairs = (text.partition("=") for text in given)
    values = {name: value for name, equals, value in pairs if name and equals}
    if len(values) < len(given):
        raise click.BadParameter("expected INPUT=VALUE, once for each input.")
    return values or None


def _repeated(flag: str, name: str, metavar: str, callback: Callable[..., object], help: str) -> Decorator:
    return click.option(flag, name, metavar=metavar, multiple=True, callback=callback, help=f"{help} May be repeated.")


graph_cut = together(
    _repeated("--feed", "feeds", "NAME=TENSOR", _tensors, "An input of a graph, at any depth."),
    _repeated("--fetch", "fetches", "NAME=TENSOR", _tensors, "An output of a graph."),
    _repeated("--set", "constants", "INPUT=VALUE", _values, "Pin an input, such as is_training=false."),
)

model = together(
    click.option("--weights", metavar="FILE", help="The weights that go with an architecture's JSON file."),
    signature_name,
    click.option("--output-layer", metavar="LAYER", help="End at this layer's output, and drop what it does not need."),
    click.option("--allow-code", is_flag=True, help="Let a Keras file run the Python code in its Lambda layers."),
    click.option("--allow-outside-files", is_flag=True, help="Let the model use files outside its own folder."),
    click.option(
        "--moving-averages/--no-moving-averages",
        default=None,
        help="Take a checkpoint's moving averages, or its last weights. One that holds both needs a choice.",
    ),
    graph_cut,
)
"""The flags of `ModelOptions`."""

gcloud_wide = together(
    click.option("--quiet", "-q", is_flag=True, hidden=True, expose_value=False),
    *(click.option(f"--{name}", hidden=True, expose_value=False) for name in ("project", "account", "configuration")),
)
"""gcloud's general flags that scripts pass everywhere. They mean nothing on this machine."""


def import_all(modules: Iterable[str]) -> None:
    """Carries out `--import`. The current folder is searched last, and what a module prints stays out of the result."""
    for module in modules:
        if (here := str(Path.cwd())) not in sys.path:
            sys.path.append(here)
        try:
            with contextlib.redirect_stdout(sys.stderr):
                importlib.import_module(module)
        except Exception as error:
            raise ConfigError(
                f"--import {module}: {error}. Give the name of a module in this folder, or of one that is installed "
                "for this TensorFlow."
            ) from error


def model_options(flags: dict[str, object]) -> "ModelOptions":
    """Takes the options for opening a model out of a command's flags."""
    from estimator_export._base.models.options import ModelOptions

    names = [field.name for field in dataclasses.fields(ModelOptions) if field.name in flags]
    return ModelOptions.among({name: flags.pop(name) for name in names})


def instance_file(flags: dict[str, Any]) -> "InstanceFile | None":
    """Takes `instance_files` out of a command's flags, and opens the file that they name."""
    files = {name: flags.pop(name) for name in ("json_instances", "text_instances", "json_request")}
    if not one_of(required=False, **files):
        return None
    from estimator_export._base.wire.readers import instance_files

    return instance_files.read(**files)


def one_of(*, required: bool = True, **flags: object) -> bool:
    """Checks that no more than one of some flags is given, and tells whether one is."""
    given = sum(value not in (None, False) for value in flags.values())
    if given > 1 or (required and not given):
        names = ", ".join(f"--{name.replace('_', '-')}" for name in flags)
        raise click.UsageError(f"Give {'exactly' if required else 'at most'} one of {names}.")
    return bool(given)
