"""The tree of commands."""

import importlib
import os
import sys
from typing import Any

import click

from estimator_export import __version__
from estimator_export.cli.base import verbosity_option


class _Group(click.Group):
    """A group whose commands are each the `command` of a module in this package, imported when asked for."""

    def __init__(self, *args: Any, modules: dict[str, str], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._modules = modules

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands, *self._modules]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self._modules:
            return importlib.import_module(f"{__package__}.{self._modules[cmd_name]}").command
        return super().get_command(ctx, cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name = args[0]
        groups = [key for key, group in self.commands.items() if name in getattr(group, "_modules", ())]
        if meant := [repr(f"{group} {name}") for group in groups]:
            ctx.fail(f"No such command {name!r}. Use {' or '.join(meant)}.")
        return super().resolve_command(ctx, args)


_COMMANDS = ("inspect", "request", "export", "convert", "verify", "serve", "package", "run", "enable", "disable")


@click.group(
    "estimator-export",
    cls=_Group,
    modules={name: name for name in _COMMANDS},
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.version_option(__version__)
@verbosity_option
def root() -> None:
    """Train, export, check and serve Estimator-style models on today's TensorFlow."""


@root.group(cls=_Group, modules={"predict": "local_predict", "train": "local_train"})
def local() -> None:
    """Predict or train on this machine, with the flags of `gcloud ai-platform local`."""


@root.group(cls=_Group, modules={"predict": "batch_predict"})
def batch() -> None:
    """Predict over many files, in this process or on Apache Beam."""


def main() -> None:
    """Runs the command line."""
    if sys.stdout is None:  # It is closed. The next file to be opened would get its number, and what is meant for it.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os.set_inheritable(1, True)
    root(prog_name="estimator-export")
