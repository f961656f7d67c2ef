"""What a build folder says about itself."""

import dataclasses
import json
from pathlib import Path

FILE = "estimator-export.json"
REQUEST, ANSWER = "sample/request.json", "sample/answer.json"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Manifest:
    """The model of a build folder, and how closely the answer to its sample can be checked."""

    model_name: str
    version: int
    signature: str
    varying_outputs: list[str]
    """Those that are random or depend on earlier calls, so that only their types can be checked."""
    half_precision: bool

    def write(self, folder: Path) -> None:
        (folder / FILE).write_bytes(json.dumps(dataclasses.asdict(self), indent=2).encode() + b"\n")

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        return cls(**json.loads((folder / FILE).read_bytes()))
