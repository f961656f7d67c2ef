"""Advice must work: each command and request that a message suggests runs, and each flag that it names exists."""

import ast
import json
import re
import shlex

import click
import pytest

from estimator_export.cli.main import root
from support import graphs, old_models, reported_models
from support.commands import invoke
from support.paths import DATA, ROOT

FLAG = re.compile(r"(?<![\w-])--[a-z][a-z0-9_-]*[a-z0-9]")
COMMAND = re.compile(r"estimator-export ((?:local |batch )?[a-z]+)((?: [^\s`|>]+)*)")
OF_OTHER_PROGRAMS = re.compile(r"(pip|gcloud|docker|curl|aws|kubectl|safe_install|buildah) [^\n`]*")


def commands(group=root, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))
        else:
            yield " ".join([*path, name]), command


FLAGS = {
    name: {"--help", *(flag for option in command.params for flag in (*option.opts, *option.secondary_opts))}
    for name, command in commands()
}


def unknown_flags(message, of_command):
    """The flags of a message that its command lacks. Those after the name of another command are that one's."""
    unknown = set()
    for sentence in re.split(r"(?<=[.`])\s|\n", OF_OTHER_PROGRAMS.sub("", message)):
        named = [name for name, _ in COMMAND.findall(sentence) if name in FLAGS]
        known = set().union(*(FLAGS[name] for name in named or of_command))
        unknown |= set(FLAG.findall(sentence)) - known
    return unknown


def test_a_flag_of_another_command_is_found():
    assert unknown_flags("Pass --image. Or: estimator-export export M N --image --bad", ["inspect"]) == {
        "--image",
        "--bad",
    }


def messages_in(file):
    """The texts that a module raises or logs, with `X` for each value."""
    tree = ast.parse(file.read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            yield "".join(part.value if isinstance(part, ast.Constant) else "X" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and " " in node.value:
            yield node.value


def test_each_command_in_the_source_has_the_flags_that_it_is_given():
    wrong = [
        (file.name, name, flag)
        for file in (ROOT / "estimator_export").rglob("*.py")
        for message in messages_in(file)
        for sentence in re.split(r"(?<=[.`,;])\s|\n", message)
        for name, rest in COMMAND.findall(sentence)
        if name in FLAGS
        for flag in set(FLAG.findall(rest)) - FLAGS[name]
    ]
    assert not wrong


def saved(build):
    return lambda folder: [graphs.save(folder / "model" / "1", build)]


def frozen_audio(folder):
    (folder / "words.pb").write_bytes(old_models.freeze(reported_models.loudness, "level").SerializeToString())
    return [folder / "words.pb"]


REPORTED = ("loudness", "brightness", "one_clip", "clips", "sequences", "through_an_iterator", "through_a_filter")
QUICK = {"frozen_audio": frozen_audio, **{name: saved(getattr(reported_models, name)) for name in REPORTED}}
SLOW = {
    **{form.__name__: form for form in old_models.FORMS},
    **{path.parent.name: lambda _, path=path: [path] for path in sorted(DATA.glob("legacy/*/export"))},
}


def suggested(message, model, new_dir):
    """The whole commands in a message. One that leaves the reader something to fill in is not."""
    for name, rest in COMMAND.findall(message):
        words = shlex.split(re.split(r"\.(?: |$)", rest)[0])
        words = [{"MODEL": str(model), "NEW_DIR": str(new_dir)}.get(word, word) for word in words]
        if (
            name in FLAGS
            and words
            and not any(re.search(r"\b(FILE|FOLDER|NAME|VALUE|LAYER|MODULE|TENSOR)\b", word) for word in words)
        ):
            yield [*name.split(), *words]


def assert_sample_requests_work(model):
    for found in json.loads(invoke("inspect", model, "--format=json").stdout)["signatures"].values():
        if request := found["example_request"]:
            result = invoke("local", "predict", "--model-dir", model, "--json-request=-", stdin=json.dumps(request))
            assert result.exit_code == 0 or any(COMMAND.search(text) for text in found["warnings"]), result.stderr


@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(name, marks=pytest.mark.long) for name in SLOW)])
def test_what_the_messages_about_a_model_suggest_works(name, tmp_path):
    model, *flags = (QUICK | SLOW)[name](tmp_path)
    (wrong := tmp_path / "wrong.jsonl").write_text('{"no such input": 1}\n')
    tries = {
        "inspect": [model],
        "local predict": ["--model-dir", model, "--json-instances", wrong],
        "request": [model, wrong],
        "export": [model, tmp_path / "export"],
        "convert": [model, tmp_path / "model.onnx", *flags],
    }
    ran = set()
    for command, arguments in tries.items():
        result = invoke(*command.split(), *arguments)
        message = result.stderr + (result.stdout if command == "inspect" else "")
        assert not unknown_flags(message, [command]), message
        assert "--verbosity debug" not in message, "No fault may be one that we did not expect."
        for argv in map(tuple, suggested(message, model, tmp_path / "advised")):
            if argv not in ran:
                ran.add(argv)
                followed = invoke(*argv)
                if "(--allow-outside-files)" in followed.stderr:  # Only the user may allow that, so it is asked apart.
                    followed = invoke(*argv, "--allow-outside-files")
                assert followed.exit_code == 0, f"{command} advised {shlex.join(argv)}:\n{followed.stderr}"
                if argv[0] == "export":
                    assert_sample_requests_work(tmp_path / "advised")
    for folder in (model, tmp_path / "export"):
        if (
            not flags
            and invoke("inspect", folder).exit_code == 0
            and "To serve it" not in invoke("inspect", folder).stdout
        ):
            assert_sample_requests_work(folder)
