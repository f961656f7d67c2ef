"""Python expressions as a graph, and the statements that compute them.

Text from a model enters only through `literal`, which quotes it, and through `identifier`, which keeps just letters.
"""

import ast
import builtins
import collections
import dataclasses
import keyword
import math
import re
from collections.abc import Collection, Iterable, Iterator

import numpy as np

WIDTH = 120
_LONGEST_INLINE = 60
_FEW = 8


@dataclasses.dataclass(frozen=True, eq=False)
class Code:
    """An expression.

    Attributes:
        template: Its text, with `{}` for each argument. Without arguments it is the text itself.
        hint: The name of its variable, if it gets one.
        kind: A "step" always gets a variable, and "data" a constant of the module. A "loop" stacks its first argument
            for each value of the rest, which alternate between an "item" and the array that it is taken from.
    """

    template: str
    arguments: tuple["Code", ...] = ()
    hint: str = "values"
    kind: str = ""


def literal(value: object) -> Code:
    return value if isinstance(value, Code) else Code(spelled(value))


def spelled(value: object) -> str:
    """A number, a string or a container of them, as Python text."""
    if isinstance(value, np.ndarray):
        return spelled(value[()] if not value.ndim else list(value))
    if isinstance(value, np.floating):
        value = float(str(value))  # The shortest digits that give the same number in its type.
    elif isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return f"{'-' if value < 0 else ''}np.{'nan' if math.isnan(value) else 'inf'}"
    if isinstance(value, list):
        return f"[{', '.join(map(spelled, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(spelled, value))}{',' if len(value) == 1 else ''})"
    if not isinstance(value, bool | int | float | str | bytes | None):
        raise TypeError(f"A {type(value).__name__} has no literal.")
    return repr(value)


def readable(value: object) -> object:
    """Bytes as text where they are UTF-8, for data that `to_bytes` reads."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        return readable(value.tolist())
    if isinstance(value, list):
        return list(map(readable, value))
    if isinstance(value, bytes) and value.decode(errors="ignore").encode() == value:
        return value.decode()
    return value


def form(template: str, *arguments: object, hint: str = "values") -> Code:
    return Code(template, tuple(map(literal, arguments)), hint)


def call(function: str, *arguments: object, hint: str = "values", **keywords: object) -> Code:
    slots = ["{}"] * len(arguments) + [f"{name}={{}}" for name in keywords]
    return form(f"{function}({', '.join(slots)})", *arguments, *keywords.values(), hint=hint)


def listed(items: Iterable[object]) -> Code:
    codes = list(items)
    return form(f"[{', '.join(['{}'] * len(codes))}]", *codes)


def step(code: Code, hint: str) -> Code:
    return dataclasses.replace(code, hint=hint, kind="step")


def data(hint: str, opening: str, items: Iterable[str], closing: str, *, one_a_line: bool = False) -> Code:
    """A constant of the module, whose items are spelled already."""
    lines = [""]
    for item in items:
        if lines[-1] and (one_a_line or len(lines[-1]) + len(item) + 6 > WIDTH):
            lines.append("")
        lines[-1] += f" {item}," if lines[-1] else f"{item},"
    if len(lines) == 1 and len(lines[0]) < _LONGEST_INLINE:
        return Code(f"{opening}{lines[0].removesuffix(',')}{closing}", hint=hint, kind="data")
    return Code("\n".join([opening, *(f"    {line}" for line in lines), closing]), hint=hint, kind="data")


def constant(array: np.ndarray, hint: str = "constant") -> Code:
    """An array's value."""
    is_text = array.dtype == object
    dtype = Code("object") if is_text else array.dtype.name
    if not array.size:
        return call("np.empty", array.shape, dtype)
    first = array.flat[0]
    can_be_bare = not (is_text and first.endswith(b"\0"))  # NumPy would drop that byte.
    if not array.ndim:
        return literal(first) if can_be_bare else call("strings", first)
    if array.size > 1 and can_be_bare and (array == first).all():
        return call("np.full", array.shape, first, dtype, hint="filler")
    if array.size <= _FEW:
        return call("strings", readable(array)) if is_text else call("np.array", array, dtype)
    shaped = f".reshape({array.shape})" if array.ndim > 1 else ""
    items = (spelled(readable(item)) for item in array.flat)
    if is_text:
        return data(hint, "strings([", items, f"]){shaped}")
    return data(hint, "np.array([", items, f"], {dtype!r}){shaped}")


def identifier(text: str) -> str:
    name = re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")[:40]
    return name if name[:1].isalpha() else f"the_{name or 'values'}"


class Module:
    """Turns expressions into the statements of one function and the constants beside it.

    Args:
        roots: All that will be asked for. Equal parts of them are computed once.
        reserved: Names that no variable may have.
    """

    def __init__(self, roots: Iterable[Code], reserved: Collection[str]) -> None:
        self._taken = {*reserved, *keyword.kwlist, *dir(builtins)}
        self._same: dict[Code, Code] = {}
        self._by_form: dict[object, Code] = {}
        self._uses: collections.Counter[Code] = collections.Counter()
        self._uses.update(map(self._canonical, roots))
        self._known: dict[Code, str] = {}
        self._constants: dict[Code, str] = {}
        self._indent = "    "
        self.lines: list[str] = []

    @property
    def constants(self) -> Iterator[str]:
        return (f"{name} = {code.template}" for code, name in self._constants.items())

    def expression(self, code: Code) -> str:
        """The text of an expression. The statements that it needs are added to `lines`."""
        return _tidied(self._text(self._same[code]))

    def add(self, line: str) -> None:
        self.lines.append(f"{self._indent}{line}" if line else "")

    def _canonical(self, code: Code) -> Code:
        if code not in self._same:
            arguments = tuple(map(self._canonical, code.arguments))
            key = code if code.kind == "item" else (code.template, arguments, code.kind)
            if key not in self._by_form:
                self._by_form[key] = dataclasses.replace(code, arguments=arguments)
                self._uses.update(arguments)
            self._same[code] = self._by_form[key]
        return self._same[code]

    def _text(self, code: Code) -> str:
        if code in self._known:
            return self._known[code]
        if code.kind == "data":
            if code not in self._constants:
                self._constants[code] = self._name(identifier(code.hint).upper())
            return self._constants[code]
        if not code.arguments:
            return code.template
        if code.kind == "loop":
            text = self._loop(code)
        else:
            text = _tidied(code.template.format(*(f"({self._text(one)})" for one in code.arguments)))
        is_lookup = code.template == "{}[{}]" and len(text) < _LONGEST_INLINE
        if code.kind or (self._uses[code] > 1 and not is_lookup) or len(text) > _LONGEST_INLINE:
            self._known[code] = self._name(identifier(code.hint))
            self.add(f"{self._known[code]} = {text}")
            return self._known[code]
        return text

    def _loop(self, code: Code) -> str:
        body, *pairs = code.arguments
        arrays = ", ".join(self._text(array) for array in pairs[1::2])
        function, outer = self._name("convert_one"), dict(self._known)
        self._known |= {item: self._name(item.hint) for item in pairs[::2]}
        self.add("")
        self.add(f"def {function}({', '.join(self._known[item] for item in pairs[::2])}):")
        self._indent += "    "
        self.add(f"return {_tidied(self._text(body))}")
        self._indent, self._known = self._indent[:-4], outer
        self.add("")
        return f"np.array(list(map({function}, {arrays})), {code.template})"

    def _name(self, wanted: str) -> str:
        name, count = wanted, 1
        while name in self._taken:
            count += 1
            name = f"{wanted}_{count}"
        self._taken.add(name)
        return name


def _tidied(text: str) -> str:
    """An expression without the parentheses that it does not need."""
    return ast.unparse(ast.parse(text, mode="eval"))
