"""`estimator-export verify`."""

import contextlib
import dataclasses
import functools
import importlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from estimator_export.cli import options
from estimator_export.cli.base import Command
from estimator_export.errors import ConfigError

_CODE = "MODULE:NAME"


@click.command("verify", cls=Command)
@click.argument("models", nargs=-1, required=True, metavar="REFERENCE TARGET...")
@options.instance_files
@click.option("--images", multiple=True, metavar="PATH", help="Image files, a folder or a glob, as the instances.")
@click.option("--loader", metavar=_CODE, help="The function that read one image in training, from its path.")
@click.option("--serving-input-fn", metavar=_CODE, help="What turns instances into a model file's features.")
@click.option("--outputs", metavar=_CODE, help="The function of its predictions that a model file was exported with.")
@click.option("--only", multiple=True, metavar="OUTPUT", help="Compare only this output of the reference's.")
@click.option(
    "--tolerance",
    type=click.FloatRange(min=0),
    default=1e-4,
    show_default=True,
    help="How far a float may be from the reference's, as a share of that value where it exceeds 1.",
)
@options.model
@options.imports
@click.option("--picture", metavar="FILE.png", help="If the pixels differ, show both sides' and their difference here.")
@click.option("--format", "output_format", type=click.Choice(["text", "json"]), default="text", show_default=True)
def command(models: tuple[str, ...], images: tuple[str, ...], output_format: str, **flags: Any) -> None:
    """Compare each TARGET's answers with REFERENCE's, and name the cause of a difference. Exits 1 if there is one.

    Each is an export, a .keras, .h5 or architecture .json file, or a live address: http://HOST:PORT/v1/models/NAME or
    grpc://HOST:PORT/NAME. Add #NAME to choose one side's signature. REFERENCE may be anything that `export` takes. Of a
    checkpoint without --fetch, the weights are compared.
    """
    file_flags = {name: flags.pop(name) for name in ("json_instances", "text_instances", "json_request")}
    has_instances = options.one_of(required=False, **file_flags, images=images or None)

    from estimator_export._base.wire import jsontext
    from estimator_export._base.wire.readers import image_files, instance_files
    from estimator_export._tools.verify import verify

    # A shell spreads `--images photos/*.jpg` over the arguments.
    spread = [path for path in models if images and Path(path).suffix.lower() in image_files.EXTENSIONS]
    if len(sides := [model for model in models if model not in spread]) < 2:
        raise click.UsageError("Give a reference and at least one target.")
    instances: list[object] | None = None
    if images:
        instances = [Path(path) for path in image_files.find([*images, *spread])]
    elif has_instances:
        source = instance_files.read(**file_flags)
        instances = list(source.records)
        flags["signature_name"] = flags["signature_name"] or source.signature_name
    with _users_code():
        options.import_all(flags.pop("imports"))
        for name in ("loader", "serving_input_fn", "outputs"):
            flags[name] = flags[name] and _find(flags[name], f"--{name.replace('_', '-')}")
        report = verify(*sides, instances=instances, **flags)
    as_json = {"ok": report.ok, **dataclasses.asdict(report)}
    click.echo(jsontext.dumps(as_json).decode() if output_format == "json" else str(report))
    sys.exit(0 if report.ok else 1)


@contextlib.contextmanager
def _users_code() -> Iterator[None]:
    """Finds modules in the current folder, as `python -m` does, and keeps what they print out of the report."""
    before = list(sys.path)
    sys.path.insert(0, str(Path.cwd()))
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.path[:] = before


def _find(spec: str, flag: str) -> object:
    """The object that `module:name` or `file.py:name` stands for."""
    module, _, name = spec.rpartition(":")
    if not module or not name:
        raise click.UsageError(f"{flag} takes {_CODE}, such as train:load or src/train.py:load, got {spec!r}.")
    try:
        if module.endswith(".py"):
            sys.path.insert(0, str(Path(module).resolve().parent))
            module = Path(module).resolve(strict=True).stem
        found = importlib.import_module(module)
    except (Exception, SystemExit) as error:
        raise ConfigError(f"{flag} {spec}: the module cannot be imported. {type(error).__name__}: {error}") from error
    try:
        return functools.reduce(getattr, name.split("."), found)
    except AttributeError as error:
        raise ConfigError(f"{flag} {spec}: {found.__file__} has no {name!r}.") from error
