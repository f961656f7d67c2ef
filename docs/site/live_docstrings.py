"""Gives mkdocstrings what only importing shows, such as the canned models' docstrings and the 1.x classes."""

import dataclasses
import inspect
from typing import Any

import griffe

from support import surface


class LiveDocstrings(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, loader: griffe.GriffeLoader, **_: Any) -> None:
        loader.resolve_aliases(implicit=True, external=False)
        for path, value in surface.functions_and_classes().items():
            found = pkg[path].final_target
            if found.is_attribute:  # A function made it.
                made = griffe.Class(found.name) if inspect.isclass(value) else _function(found.name, value)
                found.parent.set_member(found.name, made)
                found = made
            if found.is_class and "__init__" not in found.members and _hides_arguments(value):
                found.set_member("__init__", _function("__init__", value))
            found.docstring = griffe.Docstring(
                value.__doc__, parent=found, parser=loader.docstring_parser, parser_options=loader.docstring_options
            )


def _hides_arguments(cls: type) -> bool:
    """griffe reads a dataclass's fields itself, and a plain exception has no signature."""
    return not (dataclasses.is_dataclass(cls) or issubclass(cls, Exception))


def _function(name: str, value: Any) -> griffe.Function:
    parameters = [griffe.Parameter("self")] if name == "__init__" else []
    for given in inspect.signature(value).parameters.values():
        default = None if given.default is given.empty else getattr(given.default, "__name__", repr(given.default))
        parameters.append(
            griffe.Parameter(given.name, kind=griffe.ParameterKind[given.kind.name.lower()], default=default)
        )
    return griffe.Function(name, parameters=griffe.Parameters(*parameters))
