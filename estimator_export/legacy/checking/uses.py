"""Finding the TensorFlow names in source code, without running it."""

import ast
import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator

from estimator_export.legacy.checking import version_guards

_PACKAGES = ("tensorflow", "tensorflow_estimator")
# Python parses about 3,000 levels, such as the branches of an `elif` chain. Reading one takes up to four frames.
_MOST_FRAMES = 12_000
_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@contextlib.contextmanager
def _deep_stack() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + _MOST_FRAMES)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


@_deep_stack()
def find(
    trees: Iterable[ast.Module], version_of: Callable[[str], str | None] = lambda path: None
) -> list[tuple[int, int, str]]:
    """Each use in the parts of one module, as the part's index, the line, and the name spelled out in full.

    `version_of` gives the value of a name that holds TensorFlow's version. Branches that it rules out are not read.
    """
    reader = _Reader(version_of)
    for part, tree in enumerate(trees):
        reader.part = part
        reader.visit(tree)
    while reader.bodies:
        reader.part, reader.aliases, function = reader.bodies.pop()
        reader.read_body(function)
    return sorted(reader.found)


class _Reader(ast.NodeVisitor):
    """Follows which variables stand for a part of TensorFlow. A function's body is read after what surrounds it."""

    def __init__(self, version_of: Callable[[str], str | None]) -> None:
        self.version_of = version_of
        self.part = 0
        self.aliases: dict[str, str] = {}
        self.bodies: list[tuple[int, dict[str, str], _Function]] = []
        self.found: set[tuple[int, int, str]] = set()

    def read_body(self, function: _Function) -> None:
        parameters = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
        self.aliases = {name: path for name, path in self.aliases.items() if name not in parameters}
        for node in function.body if isinstance(function.body, list) else [function.body]:
            self.visit(node)

    def visit_FunctionDef(self, node: _Function) -> None:
        for part in [node.args, *getattr(node, "decorator_list", []), getattr(node, "returns", None)]:
            if part:
                self.visit(part)
        self.bodies.append((self.part, self.aliases, node))

    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            top = alias.name.partition(".")[0]
            self._note(alias.lineno, alias.name)
            self._bind(alias.asname or top, alias.name if alias.asname else top)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        for alias in node.names:
            path = None if node.level else f"{node.module}.{alias.name}".removesuffix(".*")
            self._note(alias.lineno, path)
            self._bind(alias.asname or alias.name, path)

    def visit_Assign(self, node: ast.Assign) -> None:
        path = self._path(node.value)
        self.visit(node.value)
        for target in node.targets:
            self.visit(target)
            if isinstance(target, ast.Name):
                self._bind(target.id, path)

    def visit_If(self, node: ast.If) -> None:
        self.visit(node.test)
        taken = version_guards.outcome(node.test, self._version_in)
        if taken is not None:
            self._read(node.body if taken else node.orelse)
            return
        before = dict(self.aliases)
        self._read(node.body)
        bound_in_body = dict(self.aliases.items() - before.items())
        self.aliases.clear()  # In place, since the functions that are still to be read share it.
        self.aliases.update(before)
        self._read(node.orelse)
        self.aliases.update(bound_in_body)

    def visit_IfExp(self, node: ast.IfExp) -> None:
        if chosen := self._chosen(node):
            self.visit(chosen)
        else:
            self.generic_visit(node)

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> None:
        preferred = dict(self.aliases)  # A fallback import does not replace the one that was tried first.
        self.generic_visit(node)
        self.aliases.update(preferred)

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Store):
            self._bind(node.id, None)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        if isinstance(node.ctx, ast.Load) and (path := self._path(node)):
            self._note(node.lineno, path)
        else:
            self.visit(node.value)

    def _read(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self.visit(statement)

    def _version_in(self, node: ast.expr) -> str | None:
        path = self._path(node)
        return self.version_of(path) if path else None

    def _chosen(self, node: ast.IfExp) -> ast.expr | None:
        taken = version_guards.outcome(node.test, self._version_in)
        if taken is None:
            return None
        return node.body if taken else node.orelse

    def _path(self, node: ast.expr) -> str | None:
        if isinstance(node, ast.IfExp) and (chosen := self._chosen(node)):
            return self._path(chosen)
        if isinstance(node, ast.Attribute):
            base = self._path(node.value)
            return f"{base}.{node.attr}" if base else None
        return self.aliases.get(node.id) if isinstance(node, ast.Name) else None

    def _bind(self, name: str, path: str | None) -> None:
        if path and path.partition(".")[0] in _PACKAGES:
            self.aliases[name] = path
        else:
            self.aliases.pop(name, None)

    def _note(self, line: int, path: str | None) -> None:
        if path and path.partition(".")[0] in _PACKAGES:
            self.found.add((self.part, line, path))
