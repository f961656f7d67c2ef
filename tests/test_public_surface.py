"""What users may rely on. A line may be added to the pinned list, but a released one never changes or leaves it."""

import inspect
import re
import sys

import click

import estimator_export as ee
from estimator_export.cli.main import root
from support.commands import run
from support.paths import DATA, ROOT


def call(name, function):
    signature = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    return name + re.sub(r"<[^<>]*>", "...", str(inspect.Signature(parameters)))


def names():
    for name in ee.__all__:
        value = getattr(ee, name)
        is_error = inspect.isclass(value) and issubclass(value, Exception)
        yield name if is_error or inspect.ismodule(value) else call(name, value)
    yield call("Image.decode", ee.Image.decode)
    yield call("Predictor.predict", ee.Predictor.predict)
    yield call("batch.Predict", ee.batch.Predict.__init__)


def flags(command, path=""):
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from flags(command.get_command(context, name), f"{path}{name} ")
    else:
        options = (option for option in command.params if isinstance(option, click.Option))
        yield from (path + spelling for option in options for spelling in (*option.opts, *option.secondary_opts))


def test_the_surface_is_the_pinned_one():
    assert sorted([*names(), *flags(root)]) == (DATA / "public_surface.txt").read_text().splitlines()


def test_the_manual_has_every_name_and_flag():
    manual = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
    wanted = {*ee.__all__, *(flag.split()[-1] for flag in flags(root) if " --" in flag)}
    assert not [word for word in sorted(wanted) if word not in manual]


def test_importing_the_package_loads_nothing_and_changes_nothing():
    code = """
import os, sys
before = dict(os.environ), list(sys.meta_path)
import estimator_export
assert (dict(os.environ), sys.meta_path) == before
print([name for name in ("tensorflow", "numpy", "apache_beam") if name in sys.modules])
"""
    assert run(sys.executable, "-c", code).stdout == "[]\n"
