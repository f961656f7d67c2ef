"""Writes a build folder, which appears only once its model has answered as it will in the image."""

import contextlib
import logging
import re
import shutil
import string
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from estimator_export._base.files import paths, uris, writing
from estimator_export._base.files.paths import files_at
from estimator_export._base.wire.signature import show_names
from estimator_export._tools.package import checked_model, manifest, requirements, self_test
from estimator_export._tools.package.manifest import Manifest
from estimator_export._tools.serve import platforms
from estimator_export.errors import ConfigError

_log = logging.getLogger(__name__)

_PACKAGE = Path(__file__).parents[2]
_TEMPLATES = Path(__file__).with_name("templates")
_MODEL_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,62}")
_STAGING = ".packaging-"
_DOCKERFILE = "Dockerfile"
# Tests for `find`, of the files in TensorFlow's folder that the image does without. One header names a C++ symbol.
_HEADERS = "-path '*/include/*'"
_ALL_BUT_THE_LIBRARIES = "! -name 'libtensorflow_*'"


@uris.temporary_copies()
def write(
    model: str,
    folder: str,
    *,
    model_name: str,
    imports: Sequence[str] = (),
    signature_name: str | None = None,
    instances: Sequence[object] | None = None,
    overwrite: bool = False,
    allow_outside_files: bool = False,
) -> Path:
    """Writes the build folder for a model, and gives its path.

    Args:
        imports: Modules that register the model's ops, and have been imported.
        instances: The sample. By default it is synthetic.
        overwrite: Whether to replace what an earlier call wrote there. Other files stay.
    """
    if not _MODEL_NAME.fullmatch(model_name):
        raise ConfigError(
            "--model-name must be a letter and then up to 62 letters, digits, dots, hyphens or underscores, "
            f"got {show_names([model_name])}."
        )
    if paths.is_uri(folder) or not folder:
        raise ConfigError(f"DIR must be a folder on this machine, got {folder!r}.")
    target = Path(paths.expand_home(folder))
    _check_target(target, overwrite)
    pins = requirements.lines(imports)
    source = checked_model.find(model)
    with _staged(target, overwrite) as build:
        described = checked_model.add(
            build,
            source,
            model,
            model_name=model_name,
            signature_name=signature_name,
            instances=instances,
            allow_outside_files=allow_outside_files,
        )
        import_flags = [f"--import={module}" for module in imports]
        base_path = (build / checked_model.MODELS / model_name).absolute()
        flags = [f"--model_name={model_name}", f"--model_base_path={base_path}", *import_flags]
        self_test.run(build, [sys.executable, "-m", "estimator_export", "serve", *flags])
        if described.varying_outputs:
            names = show_names(described.varying_outputs)
            _log.warning("These outputs vary from call to call, so the build checks only their types: %s.", names)
        (build / "requirements.txt").write_bytes("".join(f"{pin}\n" for pin in pins).encode())
        _copy_this_package(build / _PACKAGE.name)
        _fill_templates(build, described, import_flags)
    return target


def _check_target(target: Path, overwrite: bool) -> None:
    if not target.exists():
        return
    if not target.is_dir():
        raise ConfigError(f"{target} is a file. DIR must be a new folder.")
    if all(child.name.startswith((_STAGING, writing.LOCK_FILE)) for child in target.iterdir()):
        return
    if not (target / manifest.FILE).is_file():
        raise ConfigError(f"{target} holds files that `package` did not write. Name a new or an empty folder.")
    if not overwrite:
        raise ConfigError(f"{target} already holds a package. Name another folder, or pass --overwrite.")


@contextlib.contextmanager
def _staged(target: Path, overwrite: bool) -> Iterator[Path]:
    """A folder to fill, whose contents move into `target` if the block succeeds."""
    is_new = not target.exists()
    try:
        with (
            writing.locked(str(target), f"Another command is writing to {target}."),
            tempfile.TemporaryDirectory(prefix=_STAGING, dir=target) as scratch,
        ):
            _check_target(target, overwrite)
            for left in target.glob(f"{_STAGING}*"):  # By a run that was killed.
                if left.name != Path(scratch).name:
                    shutil.rmtree(left)
            new = Path(scratch)
            yield new
            for path in new.rglob("*"):  # The image keeps these modes, and a platform may run it as any user.
                path.chmod(0o755 if path.is_dir() else 0o644)
                if path.is_file():
                    with path.open("ab") as stream:
                        writing.sync(stream)
            # The manifest comes first, and marks the folder as ours. With no Dockerfile, nothing half-moved is built.
            others = {path.name for path in new.iterdir()} - {manifest.FILE, _DOCKERFILE}
            in_order = (manifest.FILE, *others, _DOCKERFILE)
            writing.put_in_place({str(target / name): str(new / name) for name in in_order})
    finally:
        if is_new:
            with contextlib.suppress(OSError):  # It is empty only after a failure.
                target.rmdir()


def _copy_this_package(target: Path) -> None:
    """Its source, which is all that serving needs."""
    source = (file for file in files_at(_PACKAGE) if file.suffix in (".py", ".template"))
    uris.copy_files(str(_PACKAGE), (file.relative_to(_PACKAGE).as_posix() for file in source), target)


def _fill_templates(build: Path, described: Manifest, import_flags: Sequence[str]) -> None:
    values = {
        "model_name": described.model_name,
        "service": re.sub(r"[^a-z0-9]+", "-", described.model_name.lower()).strip("-"),
        "version": described.version,
        "python": "{}.{}".format(*sys.version_info),
        "image_variable": platforms.IMAGE_VARIABLE,
        "serve": " ".join(["serve", *import_flags]),
        "unused": _HEADERS if import_flags else _ALL_BUT_THE_LIBRARIES,
    }
    for file in _TEMPLATES.glob("*.template"):
        text = string.Template(file.read_text(encoding="utf-8")).substitute(values)
        (build / file.stem).write_bytes(text.encode())
