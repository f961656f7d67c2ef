"""Rows as gcloud's YAML, which follows version 1.2 where PyYAML follows 1.1."""

import re
from collections.abc import Callable, Iterable, Iterator

import yaml

_TAG = "tag:yaml.org,2002:"
# The plain words that YAML 1.2 reads as something other than a string, so that such a string gets quotes.
_PLAIN = {
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0b[01_]+|0o[0-7_]+|0x[0-9a-fA-F_]+|[0-9][0-9_]*)",
    "float": r"[-+]?([0-9][0-9_]*\.[0-9_]*|\.[0-9_]+|[0-9][0-9_]*(?=[eE]))([eE][-+]?[0-9]+)?"
    r"|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
}


def render(rows: Iterable[dict[str, object]], float_text: Callable[[float], str]) -> Iterator[str]:
    """The text of `{"predictions": rows}`, a row at a time."""

    class Dumper(yaml.SafeDumper):
        yaml_implicit_resolvers = {  # noqa: RUF012
            first: [(tag, pattern) for tag, pattern in resolvers if tag.removeprefix(_TAG) not in _PLAIN]
            for first, resolvers in yaml.SafeDumper.yaml_implicit_resolvers.items()
        }

    for kind, pattern in _PLAIN.items():
        Dumper.add_implicit_resolver(_TAG + kind, re.compile(f"(?:{pattern})$"), None)
    Dumper.add_representer(float, lambda _, number: yaml.ScalarNode(f"{_TAG}float", float_text(number)))
    Dumper.add_representer(
        str, lambda _, text: yaml.ScalarNode(f"{_TAG}str", text, style="|" if "\n" in text else None)
    )
    yield "predictions:\n"
    for row in rows:
        yield yaml.dump([row], Dumper=Dumper, allow_unicode=True).removesuffix("...\n")
