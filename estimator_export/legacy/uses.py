"""Finding the TensorFlow names in source code, without running it."""

import ast
from collections.abc import Iterable

_PACKAGES = ("tensorflow", "tensorflow_estimator")
_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def find(trees: Iterable[ast.Module]) -> list[tuple[int, int, str]]:
    """Each use in the parts of one module, as the part's index, the line, and the name spelled out in full."""
    reader = _Reader()
    for reader.part, tree in enumerate(trees):
        reader.visit(tree)
    while reader.bodies:
        reader.part, reader.aliases, function = reader.bodies.pop()
        reader.read_body(function)
    return sorted(reader.found)


class _Reader(ast.NodeVisitor):
    """Follows which variables stand for a part of TensorFlow. A function's body is read after what surrounds it."""

    def __init__(self) -> None:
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

    def _path(self, node: ast.expr) -> str | None:
        if isinstance(node, ast.Attribute):
            return (base := self._path(node.value)) and f"{base}.{node.attr}"
        return self.aliases.get(node.id) if isinstance(node, ast.Name) else None

    def _bind(self, name: str, path: str | None) -> None:
        if path and path.partition(".")[0] in _PACKAGES:
            self.aliases[name] = path
        else:
            self.aliases.pop(name, None)

    def _note(self, line: int, path: str | None) -> None:
        if path and path.partition(".")[0] in _PACKAGES:
            self.found.add((self.part, line, path))
