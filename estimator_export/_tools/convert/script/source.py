"""A script's text: its header, `predict`, the library's functions that it uses, and the model's data."""

import ast
import dataclasses
import functools
import importlib.resources
import re
import sys
import textwrap

from estimator_export._base.graph.graph import walk
from estimator_export._tools.convert.formats import Format
from estimator_export._tools.convert.script import code
from estimator_export._tools.convert.script.program import Program

_MODULES = ("ids", "text", "images", "audio", "runtimes", "requests")
_PACKAGES = {"PIL": "pillow", "farmhash": "pyfarmhash", "ai_edge_litert": "ai-edge-litert"}
_OWN_NAMES = ("instance", "instances", "inputs", "outputs", "predict", "predict_one", "text", "MODEL")
_HEADER = '''\
"""Gives the replies of a TensorFlow export to its instances, from the {title} file MODEL and without TensorFlow.

In Python, call predict(instances). As a command, it reads one JSON instance a line and prints one reply a line:

    pip install {packages}
    python THIS_FILE instances.jsonl

{agreement}
"""
'''
_PREDICT = '''\
def predict(instances):
    """One reply for each instance. An instance that does not fit raises an error."""
    if isinstance(instances, str | bytes | dict):
        raise TypeError("expected a list of instances")
    return [predict_one(instance) for instance in instances]
'''
_MAIN = 'if __name__ == "__main__":\n    print_replies(predict_one)\n'


@dataclasses.dataclass(frozen=True)
class _Definition:
    """A function, a class or an import, and the names that it needs."""

    text: str
    needs: tuple[str, ...] = ()
    module: str | None = None


def write(program: Program, format: Format, model: str, agreement: str) -> str:
    """`model` is the file's path from the script's folder."""
    function, constants = _predict_one(program, format)
    location = f"MODEL = Path(__file__).resolve().parent / {code.spelled(model)}\n"
    library = _library()
    starts = [name for text in (location, function, _MAIN) for name in _needs(ast.parse(text))]
    if any(re.match(r"\w+ = numbered\(", text) for text in constants):  # A vocabulary is too long to be parsed.
        starts.append("numbered")
    needed = set(walk(starts, lambda name: library[name].needs if name in library else ()))
    used = [one for name, one in library.items() if name in needed]
    imports = sorted((one for one in used if one.module), key=lambda one: (one.text.startswith("from"), one.text))
    standard = [one.text for one in imports if one.module in sys.stdlib_module_names]
    others = [one for one in imports if one.module not in sys.stdlib_module_names]
    packages = " ".join(sorted({_PACKAGES.get(str(one.module), str(one.module)) for one in others}))
    header = _HEADER.format(title=format.title, packages=packages, agreement=textwrap.fill(agreement, code.WIDTH))
    top = "\n".join([header, *standard, "", *(one.text for one in others), "", location])
    helpers = (f"{one.text}\n" for one in used if not one.module)
    return "\n\n".join([top, _PREDICT, function, *helpers, "\n".join([*constants, ""]), _MAIN])


def _predict_one(program: Program, format: Format) -> tuple[str, list[str]]:
    pairs = (f"{code.spelled(name)}: {dtype!r}" for name, dtype in program.dtypes.items())
    dtypes = code.data("model_inputs", "{", pairs, "}")
    tested = [argument for check in program.checks for argument in check.arguments]
    roots = [program.request, *tested, *program.inputs.values(), dtypes, *program.replies.values()]
    module = code.Module(roots, [*_library(), *_OWN_NAMES])

    def add_dict(opening: str, codes: dict[str, code.Code]) -> None:
        texts = {name: module.expression(one) for name, one in codes.items()}
        module.add(opening)
        for name, text in texts.items():
            module.add(f"    {code.spelled(name)}: {text},")
        module.add("}")

    module.expression(program.request)
    for check in program.checks:
        module.add(check.template.format(*map(module.expression, check.arguments)))
    add_dict("inputs = {", dict(program.inputs))
    module.add(f"outputs = run_{format.key}(MODEL, inputs, {module.expression(dtypes)})")
    add_dict("return {", dict(program.replies))
    return "\n".join(["def predict_one(instance):", *module.lines, ""]), list(module.constants)


@functools.cache
def _library() -> dict[str, _Definition]:
    found = {}
    for module in _MODULES:
        text = (importlib.resources.files(__package__) / "library" / f"{module}.py").read_text("utf-8")
        lines = text.splitlines()
        for node in ast.parse(text).body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                first = min(one.lineno for one in (node, *node.decorator_list))
                found[node.name] = _Definition("\n".join(lines[first - 1 : node.end_lineno]), tuple(_needs(node)))
            elif isinstance(node, ast.Import):
                [alias] = node.names
                found[alias.asname or alias.name] = _Definition(ast.unparse(node), module=alias.name)
            elif isinstance(node, ast.ImportFrom) and not str(node.module).startswith("estimator_export"):
                package = str(node.module).partition(".")[0]
                for alias in node.names:
                    found[alias.name] = _Definition(f"from {node.module} import {alias.name}", module=package)
    return found


def _needs(tree: ast.AST) -> list[str]:
    """The names that some code reads and does not set."""
    nodes = list(ast.walk(tree))
    local = {node.arg for node in nodes if isinstance(node, ast.arg)}
    local |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return [node.id for node in nodes if isinstance(node, ast.Name) and node.id not in local]
