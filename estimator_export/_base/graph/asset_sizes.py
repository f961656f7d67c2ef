"""The sizes of an export's assets, which show a file that a copy has cut short.

They are kept in the graph file. A file of their own could be the one that a copy has not reached yet.
"""

import json
from pathlib import Path

from estimator_export._base.files import paths
from estimator_export._base.wire.messages import MetaGraphDef
from estimator_export.errors import ModelError

_COLLECTION = "estimator_export_asset_sizes"


def measure(folder: Path) -> dict[str, int]:
    """The bytes in each of a SavedModel's assets, by name."""
    assets = folder / "assets"
    return {file.relative_to(assets).as_posix(): file.stat().st_size for file in paths.files_at(assets)}


def record(meta_graph: MetaGraphDef, sizes: dict[str, int]) -> None:
    meta_graph.collection_def[_COLLECTION].bytes_list.value[:] = [json.dumps(sizes).encode()]


def check(meta_graph: MetaGraphDef, folder: Path, name: str) -> None:
    """Refuses an asset that is shorter than it was exported. One that is missing fails as soon as it is read."""
    if _COLLECTION not in meta_graph.collection_def:
        return
    recorded = json.loads(meta_graph.collection_def[_COLLECTION].bytes_list.value[0])
    for asset, size in measure(folder).items():
        if size < recorded.get(asset, 0):
            raise ModelError(
                f"{name}: assets/{asset} is cut short. It has {size:,} of its {recorded[asset]:,} bytes. Copy the "
                "whole folder again. To change an asset, export the model again."
            )
