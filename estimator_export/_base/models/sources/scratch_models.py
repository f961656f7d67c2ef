"""Writes a SavedModel that only this process will load, with links to the files of its original."""

from pathlib import Path

from estimator_export._base.graph.description import SERVE
from estimator_export._base.wire import protos
from estimator_export._base.wire.messages import MetaGraphDef


def write_graph(folder: Path, meta_graph: MetaGraphDef) -> None:
    meta_graph.meta_info_def.tags[:] = [SERVE]
    saved_model = protos.UnparsedSavedModel(saved_model_schema_version=1, meta_graphs=[meta_graph.SerializeToString()])
    (folder / "saved_model.pb").write_bytes(saved_model.SerializeToString())


def link(source: Path, folder: Path, *names: str) -> None:
    """Links those of some files and folders that exist."""
    for name in names:
        if (source / name).exists():
            (folder / name).symlink_to((source / name).resolve())
