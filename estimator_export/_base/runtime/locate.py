"""From what the user typed to the folder that holds a SavedModel."""

import contextlib
import hashlib
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from estimator_export._base.files import archives, paths, uris
from estimator_export._base.runtime import forms
from estimator_export._base.runtime.forms import Form, Kind
from estimator_export._base.wire.signature import show_names
from estimator_export.errors import ModelError

PathLike = str | bytes | os.PathLike

WARMUP_FILE = "tf_serving_warmup_requests"
"""In `assets.extra`."""
FAULTS_FILE = "export_faults.txt"
"""In `assets.extra` of an export that cannot serve its trained model. Release 0.2.0 gave those a version number."""
REJECTED_PREFIX = ".rejected-"
"""Of a rejected export's folder. The dot also hides it from a script that takes the last name in a folder."""
GRAPH_FILES = ("saved_model.pb", "saved_model.pbtxt")
WEIGHTS = "variables/variables"
"""The prefix of a SavedModel's checkpoint."""
MODEL_PARTS = (*GRAPH_FILES, "fingerprint.pb", "variables", "assets", "assets.extra")
"""All that a loader reads."""
_DEEPEST_MISPLACED = 3

ArchiveCheck = Callable[[Path, str], None]
"""May refuse an archive, given its unpacked contents and its name."""


def holds_model(folder: Path) -> bool:
    """Whether a SavedModel is directly in this folder."""
    return any((folder / name).is_file() for name in GRAPH_FILES)


def model_files(folder: Path, check: Callable[[Path], object] = lambda _: None) -> Iterator[Path]:
    """The files among a SavedModel's `MODEL_PARTS`. `check` is as for `paths.walk`."""
    return (file for name in MODEL_PARTS for file in paths.files_at(folder / name, check))


def size(folder: Path, parts: Iterable[str]) -> int:
    """The bytes in some of a SavedModel's `MODEL_PARTS`."""
    return sum(file.stat().st_size for name in parts for file in paths.files_at(folder / name))


def digest(folder: Path) -> str:
    """Identifies a SavedModel by the graph, the assets and, through the checksums in their index, the weights."""
    total = hashlib.sha256()
    for name in (*GRAPH_FILES, f"{WEIGHTS}.index", "assets"):
        for path in paths.files_at(folder / name):
            with path.open("rb") as stream:
                while block := stream.read(2**20):
                    total.update(block)
    return total.hexdigest()


def is_marked_faulty(version_folder: PathLike) -> bool:
    """Whether an export, on this machine or at a URI, failed its check. Readers skip it unless it is named."""
    folder = os.fsdecode(version_folder)
    mark = f"{folder.rstrip('/')}/assets.extra/{FAULTS_FILE}"
    if not paths.is_uri(folder):
        return Path(mark).is_file()
    with uris.reading(folder) as gfile:
        return gfile.exists(mark)


def version_number(name: str) -> int | None:
    """The version that a folder's name stands for, if it is a number."""
    return int(name) if name.isascii() and name.isdigit() else None


def own_version(name: str) -> int:
    """The version of a SavedModel that is served from its own folder, which has this name."""
    number = version_number(name)
    return 1 if number is None else number


def versions(base: Path) -> dict[int, Path]:
    """The numbered folders under an export base folder, oldest first, whatever they hold."""
    found = ((version_number(child.name), child) for child in base.iterdir())
    return dict(sorted((number, child) for number, child in found if number is not None and child.is_dir()))


def versions_at(uri: str) -> dict[int, str]:
    """As `versions`, at a URI. A SavedModel's own folder is its only version."""
    names = uris.names(uri)
    if set(names) & set(GRAPH_FILES):
        return {own_version(uri.rpartition("/")[2]): uri}
    found = ((version_number(name), name) for name in names)
    return dict(sorted((number, f"{uri}/{name}") for number, name in found if number is not None))


def folder_at(uri: str) -> str:
    """The folder to read, for the URI of a model, of its graph file or of its versions."""
    parent, _, name = uri.rpartition("/")
    folder = parent if name in GRAPH_FILES else uri
    with _reaching(uri), uris.reading(uri) as gfile:
        found = [one for one in versions_at(folder).values() if one != folder and gfile.stat(one).is_directory]
        return _newest(found, lambda version: bool(set(uris.names(version)) & set(GRAPH_FILES))) or folder


def find(path: PathLike, check_archive: ArchiveCheck | None = None, *, in_place: bool = False) -> Path:
    """The folder itself if it holds a SavedModel, or else its newest version that is not marked as faulty."""
    kind, found = (find_in_place if in_place else find_any)(path, check_archive)
    if kind is Kind.SAVED_MODEL:
        return found
    if kind is Kind.KERAS_FILE and found.suffix.lower() not in forms.KERAS_SUFFIXES:
        raise ModelError(f"{found} is a file, not a SavedModel folder.")
    if kind is Kind.CHECKPOINT and _nested_models(found.parent):
        raise ModelError(explain_layout(found.parent))
    what = "holds checkpoints" if kind is Kind.CHECKPOINT else f"is {kind.value}"
    raise ModelError(
        f"{os.fsdecode(path)} {what}. Make a SavedModel of it first: estimator-export export MODEL NEW_DIR"
    )


def find_in_place(path: PathLike, check_archive: ArchiveCheck | None = None) -> Form:
    """As `find_any`, but a `file://` path is not copied. A copy would not show where its links lead."""
    return find_any(paths.without_file_scheme(os.fsdecode(path)), check_archive)


def find_any(path: PathLike, check_archive: ArchiveCheck | None = None) -> Form:
    """The model that a path names, in whatever form."""
    folder = local(path)
    if archives.is_archive(str(folder)):
        folder = in_archive(folder, os.fsdecode(path), check_archive)
    if folder.name in GRAPH_FILES and folder.is_file():
        folder = folder.parent
    if not folder.is_dir():
        if form := forms.of_file(folder):
            return form
        raise ModelError(f"{os.fsdecode(path)} does not exist. Expected a SavedModel folder, or another model.")
    if not holds_model(folder):
        numbered = [str(version) for version in versions(folder).values()]
        if newest := _newest(numbered, lambda version: holds_model(Path(version))):
            folder = Path(newest)
        elif form := forms.of_folder(folder):
            return form
        else:
            raise _lacks_graph(numbered[-1]) if numbered else ModelError(explain_layout(folder))
    file = next(folder / name for name in GRAPH_FILES if (folder / name).is_file())
    return Form(Kind.FROZEN_GRAPH, file) if forms.holds_graph(file) else Form(Kind.SAVED_MODEL, folder)


def in_archive(archive: Path, name: str, check: ArchiveCheck | None = None) -> Path:
    """The one export among an archive's contents, at any depth, or else the model of another form that they are.

    It is unpacked into a folder that lasts as long as the copy of a model at a URI does.
    """
    root = uris.scratch_folder() / "unpacked"
    root.mkdir()
    archives.unpack(archive, root, name)
    if check:
        check(root, name)
    found = exports_under(root)
    if len(found) > 1:
        names = show_names(str(folder.relative_to(root)) for folder in found)
        raise ModelError(f"{name} holds several models: {names}. Unpack it with tar, and name one of those.")
    if found:
        return found[0]
    place = root
    while place.is_dir() and len(children := _visible(place)) == 1:
        place = children[0]
    is_keras_file = place.suffix.lower() in forms.KERAS_SUFFIXES
    if place.is_file() and (is_keras_file or forms.holds_graph(place)):
        return place
    if place.is_dir() and forms.of_folder(place):
        return place
    names = show_names(child.name for child in _visible(place if place.is_dir() else place.parent))
    raise ModelError(f"{name} is an archive with no saved_model.pb or other model in it. It holds: {names}.")


def exports_under(folder: Path, depth: float = math.inf) -> list[Path]:
    """Each SavedModel, or folder of numbered versions of one, in a folder or down to some depth below it."""
    if holds_model(folder) or any(map(holds_model, versions(folder).values())):
        return [folder]
    inner = (child for child in _visible(folder) if depth and child.is_dir() and not child.is_symlink())
    return [export for child in inner for export in exports_under(child, depth - 1)]


def _visible(folder: Path) -> list[Path]:
    return sorted(child for child in folder.iterdir() if not is_hidden(child.name))


def newest_valid(oldest_first: Sequence[str]) -> str | None:
    """The last of some version folders that is not marked as faulty."""
    return next((version for version in reversed(oldest_first) if not is_marked_faulty(version)), None)


def _newest(oldest_first: Sequence[str], has_graph: Callable[[str], bool]) -> str | None:
    """The version to use among some numbered folders, unless none of them holds a SavedModel."""
    if not any(map(has_graph, reversed(oldest_first))):
        return None
    if not (version := newest_valid(oldest_first)):
        raise ModelError(
            f"Every version failed its export check: see {oldest_first[-1]}/assets.extra/{FAULTS_FILE}. Export the "
            "model again, or name that version's folder to use it all the same."
        )
    if not has_graph(version):  # An older version would answer as though it were the newest.
        raise _lacks_graph(version)
    return version


def _lacks_graph(version: str) -> ModelError:
    return ModelError(f"{version}, the newest version, holds no saved_model.pb. Remove it, or name another version.")


def is_hidden(name: str) -> bool:
    """Whether a name is that of an unfinished or rejected export, or of something that a volume keeps for itself."""
    return name.startswith(("temp-", ".")) or name == "lost+found"


def holds_misplaced_models(folder: Path) -> bool:
    """Whether a folder with no versions holds checkpoints or, under other names, models."""
    return (folder / "checkpoint").exists() or bool(_nested_models(folder))


def explain_layout(folder: Path) -> str:
    """What a folder holds in place of a model or numbered versions of one."""
    return explain_names(str(folder), sorted(child.name for child in folder.iterdir()), _nested_models(folder))


def explain_names(folder: str, names: Sequence[str], models: Sequence[Path] = ()) -> str:
    """As `explain_layout`, from the names in a folder and the models below it."""
    if models:
        holds = f"There are models in {show_names(map(str, models))}: name one of those."
    elif rejected := [name for name in names if name.startswith(REJECTED_PREFIX)]:
        holds = f"Its last export was rejected: see {folder}/{max(rejected)}/assets.extra/{FAULTS_FILE}."
    elif "checkpoint" in names:
        holds = "It holds checkpoints, which must be exported first."
    else:
        holds = f"It holds: {show_names(names)}."
    return (
        f"{folder} holds neither saved_model.pb nor a version folder whose name is a number, "
        f"as in {folder}/1/saved_model.pb. {holds}"
    )


def _nested_models(folder: Path) -> list[Path]:
    found = []
    for child in filter(Path.is_dir, _visible(folder)):
        with contextlib.suppress(PermissionError):
            found += exports_under(child, _DEEPEST_MISPLACED - 1)
    return [model.relative_to(folder) for model in found]


def local(path: PathLike) -> Path:
    """A path on this machine. A model at a URI is copied here through TensorFlow's file systems, until exit."""
    text = os.fsdecode(path)
    if not paths.is_uri(text):
        return Path(paths.expand_home(text))
    with _reaching(text), uris.reading(text) as gfile:
        return _copy(gfile, text.rstrip("/"))


@contextlib.contextmanager
def _reaching(uri: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ModelError(f"{uri}: {error.strerror}.") from error


def _copy(gfile: uris.Reader, source: str) -> Path:
    """Copies a folder, the newest of its versions, a file, or all the files of a checkpoint."""
    parent, _, name = source.rpartition("/")
    scratch = uris.scratch_folder()
    prefix = forms.checkpoint_prefix(name)
    is_prefix = not gfile.exists(source) and any(gfile.exists(source + end) for end in (".meta", ".index"))
    if not is_prefix and gfile.stat(source).is_directory:
        return _copy_folder(source, scratch)
    if name in (*GRAPH_FILES, "checkpoint"):
        return _copy_folder(parent, scratch)
    has_parts = is_prefix or prefix != name or gfile.exists(f"{source}.meta")
    nearby = uris.names(parent) if has_parts else [name]
    uris.copy_files(parent, (part for part in nearby if forms.checkpoint_prefix(part) == prefix), scratch)
    return scratch / name


def _copy_folder(source: str, scratch: Path) -> Path:
    source = folder_at(source)
    copy = scratch / source.rpartition("/")[2]
    copy.mkdir()
    uris.copy_files(source, uris.files(source), copy)
    return copy
