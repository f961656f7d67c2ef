"""MkDocs hooks. The site has the repository's layout, so a link that works on a Git host works here."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from mkdocs.structure.files import File, Files, InclusionLevel

from estimator_export.cli.main import root
from support import surface

SITE = Path(__file__).resolve().parent
ROOT = SITE.parents[1]
_TABLE_ROW = re.compile(r"^\| ?([\w ]*?) \| \[(.+?)\]\(([^)#]+\.md)\) \|", re.MULTILINE)


def on_files(files: Files, config: Any) -> Files:
    """Adds the README, the manual and the files that they link to."""
    manual = [page for page in sorted((ROOT / "docs").rglob("*.md")) if SITE not in page.parents]
    found: list[Path] = []
    waiting = [ROOT / "README.md"]
    while waiting or manual:
        path = (waiting or manual).pop(0)
        if path not in found:
            found.append(path)
            waiting += _linked_files(path)
    names = [path.relative_to(ROOT).as_posix() for path in found]
    for name in names:
        files.append(File(name, str(ROOT), config.site_dir, False, inclusion=InclusionLevel.INCLUDED))
    config.nav = _menu([name for name in names[1:] if name.endswith(".md")])
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Lists each public name for mkdocstrings, and each command for mkdocs-click."""
    if page.file.src_uri == "functions.md":
        return "\n\n".join([markdown, *_functions()])
    if page.file.src_uri == "commands.md":
        return "\n\n".join([markdown, *_commands(root, "estimator-export")])
    return markdown


def _menu(found: list[str]) -> list[dict[str, Any]]:
    """The README's table of pages, which groups them by job. Any other page goes at the end."""
    groups: dict[str, list[dict[str, str] | str]] = {}
    for job, title, page in _TABLE_ROW.findall((ROOT / "README.md").read_text(encoding="utf-8")):
        if job:
            pages = groups[job] = []
        pages.append({title: page})
        found.remove(page)
    reference = groups.pop("Reference", [])
    groups["Reference"] = [{"Functions": "functions.md"}, {"Commands": "commands.md"}, *reference, *found]
    return [{"Overview": "README.md"}, *({job: pages} for job, pages in groups.items())]


def _linked_files(page: Path) -> list[Path]:
    if page.suffix != ".md":
        return []
    targets = re.findall(r"\]\(([^)#\s]+)", page.read_text(encoding="utf-8"))
    paths = [Path(os.path.normpath(page.parent / target)) for target in targets]
    return [path for path in paths if path.is_file() and ROOT in path.parents]


def _functions() -> Iterator[str]:
    namespaces: dict[str, list[str]] = {}
    for path in surface.functions_and_classes():
        namespace, _, name = f"estimator_export.{path}".rpartition(".")
        namespaces.setdefault(namespace, []).append(name)
    for namespace, names in namespaces.items():
        yield f"## {namespace.removeprefix('estimator_export.')}"
        for name in names:
            yield f"::: {namespace}.{name}\n    options: {{heading: {name}, toc_label: {name}}}"


def _commands(group: click.Group, path: str) -> Iterator[str]:
    """One block for each command, since mkdocs-click overlooks those that a group imports on demand."""
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from _commands(command, f"{path} {name}")
        else:
            options = {
                "module": command.callback.__module__,
                "command": "command",
                "prog_name": f"{path} {name}",
                "depth": 1,
            }
            yield "::: mkdocs-click" + "".join(f"\n    :{key}: {value}" for key, value in options.items())
