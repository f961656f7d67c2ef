"""Where the server finds itself. A platform is a row of defaults, which its variables fill in and flags override."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from estimator_export._base.runtime import locate
from estimator_export._base.wire.signature import show_names
from estimator_export._tools.serve.settings import ModelConfig
from estimator_export.errors import ConfigError, ModelError

IMAGE_VARIABLE = "ESTIMATOR_EXPORT_IMAGE"
"""Set in the image that `package` describes."""
SAGEMAKER_MODELS = "/opt/ml/model"

_EVERY_INTERFACE = "0.0.0.0"
_REST_PORT, _GRPC_PORT, _CLOUD_PORT = 8501, 8500, 8080

Variables = Mapping[str, str]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Platform:
    """What a platform expects of a server. These defaults are for a machine that is none."""

    host: str = "127.0.0.1"
    rest_port: int = _REST_PORT
    grpc_port: int = 0
    model: str | None = None
    model_name: str = "default"
    waits: bool = False
    """Whether `model` is waited on while it has no versions."""
    loads_first: bool = False
    """Whether the ports open only once the models have loaded, since an open port is taken for readiness."""
    health_route: str | None = None
    predict_route: str | None = None

    def ports(self, rest: int | None, grpc: int | None) -> tuple[int, int]:
        """The REST and gRPC ports, from those that flags give. A platform's one port may be meant for either."""
        if grpc is None:
            grpc = 0 if rest == self.grpc_port else self.grpc_port
        if rest is None:
            rest = _REST_PORT if self.rest_port == grpc else self.rest_port
        return rest, grpc


def is_sagemaker_argument(model_dir: str | None) -> bool:
    """SageMaker starts an image with the one argument `serve`."""
    return model_dir == "serve" and not Path(model_dir).exists()


def recognise(variables: Variables, *, has_model: bool = False, sagemaker: bool = False) -> Platform:
    """The platform that some environment variables show.

    Args:
        has_model: Whether the command line names a model. `MODEL_BASE_PATH` may then be another program's variable.
        sagemaker: Whether the command line is SageMaker's.
    """
    platform = Platform()
    if variables.get(IMAGE_VARIABLE) or (variables.get("MODEL_BASE_PATH") and not has_model):
        platform = _tf_serving(variables)
    if sagemaker or variables.get("SAGEMAKER_BIND_TO_PORT"):
        return _sagemaker(variables, platform)
    if variables.get("AIP_HTTP_PORT") or variables.get("AIP_MODE") == "PREDICTION":
        return _vertex(variables, platform)
    if variables.get("K_SERVICE"):  # Cloud Run, Knative, and KServe on that.
        port = _port(variables, "PORT")
        platform = dataclasses.replace(platform, host=_EVERY_INTERFACE, rest_port=port, loads_first=True)
    return _with_vertex_model_and_routes(variables, platform)


def _tf_serving(variables: Variables) -> Platform:
    name = variables.get("MODEL_NAME") or "model"
    base = variables.get("MODEL_BASE_PATH") or "/models"
    return Platform(
        host=_EVERY_INTERFACE,
        grpc_port=_GRPC_PORT,
        model=f"{base.rstrip('/')}/{name}",
        model_name=name,
        waits=True,
        loads_first=True,
    )


def _sagemaker(variables: Variables, image: Platform) -> Platform:
    if variables.get("SAGEMAKER_MULTI_MODEL", "").lower() == "true":
        raise ConfigError("A multi-model endpoint is not supported. Pack the models into one model.tar.gz.")
    folder = Path(SAGEMAKER_MODELS)
    has_model_data = folder.is_dir() and any(not locate.is_hidden(child.name) for child in folder.iterdir())
    return dataclasses.replace(
        image,
        host=_EVERY_INTERFACE,
        rest_port=_port(variables, "SAGEMAKER_BIND_TO_PORT"),
        grpc_port=0,  # The containers of a pipeline share their ports.
        loads_first=False,
        model=SAGEMAKER_MODELS if has_model_data else image.model,
    )


def _vertex(variables: Variables, image: Platform) -> Platform:
    port = _port(variables, "AIP_HTTP_PORT")
    platform = dataclasses.replace(image, host=_EVERY_INTERFACE, rest_port=port, grpc_port=0, loads_first=False)
    return _with_vertex_model_and_routes(variables, platform)


def _with_vertex_model_and_routes(variables: Variables, platform: Platform) -> Platform:
    endpoint, model = variables.get("AIP_ENDPOINT_ID"), variables.get("AIP_DEPLOYED_MODEL_ID")
    route = f"/v1/endpoints/{endpoint}/deployedModels/{model}" if endpoint and model else None
    if uri := variables.get("AIP_STORAGE_URI"):
        platform = dataclasses.replace(platform, model=uri, waits=False)
    return dataclasses.replace(
        platform,
        health_route=variables.get("AIP_HEALTH_ROUTE") or route,
        predict_route=variables.get("AIP_PREDICT_ROUTE") or (route and f"{route}:predict"),
    )


def _port(variables: Variables, name: str) -> int:
    port = variables.get(name) or str(_CLOUD_PORT)
    if not (port.isascii() and port.isdecimal() and len(port) <= 5 and 0 < int(port) < 2**16):
        raise ConfigError(f"{name} must be a port number, got {port!r:.100}.")
    return int(port)


def sagemaker_models(variables: Variables, name: str | None) -> tuple[tuple[ModelConfig, ...], bool]:
    """The exports in SageMaker's folder, and whether the first is the default.

    As in SageMaker's own container, a model has its folder's name, and all of its versions are loaded.

    Args:
        name: The only model's name, or the default among several.
    """
    root = Path(SAGEMAKER_MODELS)
    refuse_handlers(root, SAGEMAKER_MODELS)
    folders = locate.exports_under(root)
    if not folders:
        raise ModelError(locate.explain_layout(root))
    by_name = {name: folders[0]} if name and len(folders) == 1 else {folder.name: folder for folder in folders}
    if len(by_name) < len(folders):
        raise ModelError(f"Two models in {root} have one name: {show_names(map(str, folders))}. Rename a folder.")
    default = name or variables.get("SAGEMAKER_TFS_DEFAULT_MODEL_NAME")
    if default and default not in by_name:
        raise ConfigError(f"The default model is {default!r}, but those in {root} are: {show_names(by_name)}.")
    names = sorted(by_name, key=lambda one: one != default)
    models = tuple(ModelConfig(one, str(by_name[one]), latest=None, waits=False) for one in names)
    return models, bool(default) or len(models) == 1


def refuse_handlers(root: Path, name: str) -> None:
    """Refuses model data whose requests and replies SageMaker's own container would pass through a script."""
    if (root / "code" / "inference.py").exists():
        raise ModelError(
            f"{name} holds code/inference.py, which changes requests or replies and is never run here, so clients "
            "would get other answers. Put its work into the export or the clients, and pack the model without it."
        )
