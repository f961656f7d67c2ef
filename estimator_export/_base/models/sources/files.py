"""The files that a foreign model names. Whoever made it chose them, and an export would hand them on."""

import dataclasses
import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath

import tensorflow as tf

from estimator_export._base.files import paths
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

    def vocabulary(self, path: str, every_path: Iterable[str]) -> Path:
        """The checked file for one of the paths in a graph. A copy beside the model comes before the path itself."""
        file, name = self._find(path), PureWindowsPath(path).name  # Which splits at either kind of slash.
        if not file:
            raise ModelError(
                f"{self.name} fills a table from {path}, which does not exist. Put {name} in {self.folder}."
            )
        others = (other for other in every_path if os.path.realpath(other) != os.path.realpath(path))
        if not self._is_the_original(file, path) and (rival := next((o for o in others if self._find(o) == file), "")):
            raise ModelError(
                f"{self.name} fills tables from {path} and from {rival}, and {file} may be either. Put a copy of each "
                f"in {self.folder}, within as many of its folders as tell the two apart."
            )
        return self.checked(file)

    def _find(self, path: str) -> Path | None:
        copies = [Path(copy) for copy in paths.copies_in(str(self.folder), path)]
        copies.sort(key=lambda copy: not self._is_the_original(copy, path))
        in_assets = self.folder / tf.saved_model.ASSETS_DIRECTORY / PureWindowsPath(path).name
        return next(filter(Path.is_file, (*copies, in_assets, self.folder / path, Path(path))), None)

    def _is_the_original(self, file: Path, path: str) -> bool:
        return os.path.realpath(file) == os.path.realpath(self.folder / path)

    def under(self, folder: Path) -> Iterator[Path]:
        """The files in a folder, at any depth, each of them checked."""
        return map(self.checked, paths.files_at(folder, self.checked))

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
