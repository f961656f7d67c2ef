"""Reading the code cells of a notebook, for `run` and for `run --check`."""

import dataclasses
import json
import re
from pathlib import Path
from typing import Any

from estimator_export.errors import ConfigError

# Colab allows comments above a cell magic, and Datalab let one be written with a single `%`.
_CELL_MAGIC = re.compile(
    r"(?:[ \t]*(?:#.*)?\n)*[ \t]*"
    r"(?:%%|%(?=(?:bash|sh|script|writefile|file|html|javascript|sql|bq|bigquery)\b.*\n\s*\S))"
    r"(?P<name>[\w!]+)(?P<arguments>.*)\n?"
)


@dataclasses.dataclass(frozen=True)
class Cell:
    """A code cell. If it starts with a cell magic, `body` is what follows that line."""

    number: int
    """Its position among all the cells, text included, from 1."""
    body: str
    tags: tuple[str, ...]
    magic: str | None = None
    arguments: str = ""
    lines_above_body: int = 0

    @property
    def source(self) -> str:
        """The cell as today's IPython takes it."""
        return f"%%{self.magic}{self.arguments}\n{self.body}" if self.magic else self.body


class NotANotebookError(ConfigError):
    """A file is named like a notebook, and is not one that we read."""


def is_notebook(path: Path) -> bool:
    """Whether the path names a notebook."""
    return path.suffix.lower() == ".ipynb" and not path.is_dir()


def read(file: Path) -> list[Cell]:
    """The code cells, in order."""
    try:
        cells = json.loads(file.read_bytes())["cells"]
        return [_cell(number, cell) for number, cell in enumerate(cells, 1) if cell["cell_type"] == "code"]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        detail = f"it has no {error}" if isinstance(error, KeyError) else error
        raise NotANotebookError(
            f"{file} is not a notebook in format 4 ({detail}). Open it in Jupyter and save it again."
        ) from error


def _cell(number: int, stored: dict[str, Any]) -> Cell:
    source = re.sub(r"\r\n?", "\n", "".join(stored["source"])).removeprefix("\ufeff")
    tags = tuple(stored.get("metadata", {}).get("tags", ()))
    if magic := _CELL_MAGIC.match(source):
        return Cell(number, source[magic.end() :], tags, magic["name"], magic["arguments"], magic[0].count("\n"))
    return Cell(number, source, tags)
