"""What to serve and how: from flags and TF Serving's config files."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from estimator_export._base.files import uris
from estimator_export._base.wire.messages import Message
from estimator_export._base.wire.serving import serving_protos
from estimator_export.errors import ConfigError

MEBIBYTE = 2**20
DEFAULT_SECONDS = 30
DEFAULT_QUEUE = 1024
_TENSORFLOW = 1
_MOST_THREADS = 1024


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    """One model, and which of its versions to keep loaded."""

    name: str
    base_path: str
    _: dataclasses.KW_ONLY
    latest: int | None = 1
    """How many of the newest versions. `None` is all of them."""
    specific: frozenset[int] | None = None
    labels: Mapping[str, int] = dataclasses.field(default_factory=dict)
    waits: bool = True
    """Whether an empty base folder is waited on, for a first export to appear."""
    logs_requests: bool = False
    """Whether the config asks for TF Serving's request log, which this server does not write."""

    @property
    def named(self) -> frozenset[int]:
        """The versions that the config asks for by number."""
        return frozenset(self.labels.values()) | (self.specific or frozenset())


@dataclasses.dataclass(frozen=True, kw_only=True)
class Limits:
    """What one client may ask of the server."""

    body_bytes: int
    queue: int
    """The requests that may wait for one model."""
    seconds: float
    """For an answer. It may be infinite."""
    stall_seconds: float = 5
    """For a request's headers, and between two pieces of its body."""
    header_bytes: int = 64 * 1024

    @functools.cached_property
    def transfer_seconds(self) -> float:
        """For a body to arrive, and again for its reply to be read."""
        return max(self.seconds, self.stall_seconds) if self.seconds < math.inf else DEFAULT_SECONDS

    @property
    def held_bytes(self) -> int:
        """The budget for the bodies, tensors and replies of all the requests in flight."""
        return 8 * max(self.body_bytes, MEBIBYTE)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Batching:
    """How requests are merged."""

    rows: int = 64
    """The most instances in a merged call."""
    threads: int | None = None
    """The calls of one model that run at once."""
    waiting_batches: int | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """The whole of a server's set-up. A port of 0 switches that API off."""

    models: tuple[ModelConfig, ...]
    host: str
    rest_port: int
    grpc_port: int
    poll_seconds: float
    batching: Batching | None
    """`None` merges no requests."""
    limits: Limits
    assumes_independent_rows: bool = False
    """Whether requests are also merged where the graph does not prove that safe."""
    config_file: str | None = None
    config_poll_seconds: float = 0
    """How often `config_file` is read again. 0 is never."""
    waits_for_named_versions: bool = False
    """Whether a model is served although a version that its config names is not loaded."""
    packs_tensors: bool = False
    """Whether gRPC replies hold their numbers in `tensor_content`."""
    warms_up: bool = True
    without_effect: tuple[str, ...] = ()
    """The settings of TF Serving's that were given and change nothing here."""
    metrics_route: str | None = None
    access_log: bool = False
    health_route: str | None = None
    predict_route: str | None = None
    loads_first: bool = False
    """Whether the models load before the ports open."""
    has_default_model: bool = True
    """Whether the first model answers a request that names none."""
    version_names: tuple[str, ...] = ()
    """What AI Platform's clients call a model's newest version."""

    def address(self, port: int) -> str:
        """`HOST:PORT`, with brackets around an IPv6 host."""
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"


def read_batching_parameters_file(path: str) -> tuple[Batching, list[str]]:
    """Reads TF Serving's `max_batch_size { value: 32 }` and so on. Also gives the names of those with no effect."""
    given = {
        field.name: value
        for field, value in _read(path, serving_protos.BatchingParameters, "batching file").ListFields()
    }
    honoured = {"max_batch_size": "rows", "num_batch_threads": "threads", "max_enqueued_batches": "waiting_batches"}
    numbers = {ours: given[theirs].value for theirs, ours in honoured.items() if theirs in given}
    for theirs, ours in honoured.items():
        if numbers.get(ours, 1) < 1:
            raise ConfigError(f"{path}: {theirs} must be at least 1, got {numbers[ours]}.")
    if numbers.get("threads", 1) > _MOST_THREADS:
        raise ConfigError(f"{path}: num_batch_threads must be at most {_MOST_THREADS}, got {numbers['threads']}.")
    return Batching(**numbers), [name for name in given if name not in honoured]


def read_monitoring_config_file(path: str) -> str | None:
    """The route that TF Serving's `prometheus_config { enable: true path: ... }` asks for."""
    return _read(path, serving_protos.MonitoringConfig, "monitoring config").prometheus_config.path or None


def _read(path: str, message: Any, kind: str) -> Message:
    try:
        with uris.temporary_copies():
            return text_format.Parse(Path(uris.local_file(path)).read_text(encoding="utf-8-sig"), message())
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except text_format.ParseError as error:
        reason = str(error).replace("estimator_export_serving.", "")
        raise ConfigError(f"{path} is not a {kind} that this server reads: {reason:.300}") from error


def read_model_config_file(path: str) -> tuple[ModelConfig, ...]:
    """Reads TF Serving's `model_config_list { config { ... } }`."""
    parsed = _read(path, serving_protos.ModelServerConfig, "model config")
    models = tuple(_models(parsed.model_config_list.config, path))
    if not models:
        raise ConfigError(
            f"{path} lists no models. Expected model_config_list {{ config {{ name: ... base_path: ... }} }}."
        )
    return models


def _models(configs: list, path: str) -> Iterator[ModelConfig]:
    names = set()
    for config in configs:
        location = f"{path}, model {config.name!r}"
        if not config.name or not config.base_path:
            raise ConfigError(f"{location}: each config needs a name and a base_path.")
        if config.name in names:
            raise ConfigError(f"{location}: the name is used twice.")
        if config.model_platform not in ("", "tensorflow"):
            raise ConfigError(f'{location}: model_platform must be "tensorflow", got {config.model_platform!r}.')
        if config.model_type > _TENSORFLOW:
            raise ConfigError(f"{location}: model_type must be TENSORFLOW.")
        names.add(config.name)
        policy = config.model_version_policy
        specific = frozenset(policy.specific.versions) if policy.HasField("specific") else None
        labels = dict(config.version_labels)
        if specific is not None and not (specific and specific >= set(labels.values())):
            raise ConfigError(
                f"{location}: `specific` must list at least one version, and every version that has a label."
            )
        latest = None if policy.HasField("all") or specific else policy.latest.num_versions or 1
        yield ModelConfig(
            config.name,
            config.base_path,
            latest=latest,
            specific=specific,
            labels=labels,
            logs_requests=config.HasField("logging_config"),
        )
