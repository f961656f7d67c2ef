"""The files that a foreign model names. Whoever made it chose them, and an export would hand them on."""

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from estimator_export._base.graph.building import collections
from estimator_export._base.runtime.forms import Form, Kind
from estimator_export._base.wire.messages import MetaGraphDef
from estimator_export.errors import ExportError, ModelError


@dataclasses.dataclass(frozen=True)
class ModelFiles:
    """Which files may go from a model into its export.

    Attributes:
        name: The model as the user named it.
    """

    form: Form
    name: str
    allow_outside: bool = False

    @property
    def folder(self) -> Path:
        return self.form.path if self.form.kind is Kind.SAVED_MODEL else self.form.path.parent

    def checked(self, file: Path, *, copy_helps: bool = True) -> Path:
        """Refuses a file that, once its links are followed, lies outside the model's folder and the one named.

        Args:
            copy_helps: Whether the model would take a copy in its folder in place of this file.
        """
        real = Path(os.path.realpath(file))
        if self.allow_outside or any(real.is_relative_to(os.path.realpath(root)) for root in (self.folder, self.name)):
            return file
        place = f"place of the link {file}" if file.is_symlink() else f"{self.folder}, beside the model"
        raise ModelError(
            f"{self.name} uses {real}, which is outside its folder and would become part of the export. If that is "
            "meant, pass allow_outside_files=True (--allow-outside-files)."
            + (f" Or put a copy in {place}." if copy_helps else "")
        )

    def under(self, folder: Path) -> Iterator[Path]:
        """The files in a folder, at any depth, each of them checked."""
        for parent, _, names in os.walk(folder, followlinks=True):
            self.checked(Path(parent))
            yield from (self.checked(file) for name in names if (file := Path(parent, name)).is_file())

    def check_assets(self) -> None:
        """Checks all that a loader may take from the model's `assets`."""
        list(self.under(self.folder / tf.saved_model.ASSETS_DIRECTORY))


def declared_assets(meta_graph: MetaGraphDef, folder: Path) -> dict[str, str]:
    """The file of each of a graph's asset tensors. A name that leads out of `assets` is refused."""
    assets = folder.resolve() / tf.saved_model.ASSETS_DIRECTORY
    files = {asset.tensor_info.name: assets / asset.filename for asset in collections.asset_files(meta_graph)}
    if outside := [file for file in files.values() if file.parent != assets or file.name == ".."]:
        raise ExportError(f"{folder} names an asset outside its assets folder, {outside[0]}, which is not copied.")
    return {tensor: str(file) for tensor, file in files.items()}
