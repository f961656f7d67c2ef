"""`estimator-export serve`."""

import contextlib
import logging
import math
import os
import signal
import sys
from typing import TYPE_CHECKING, Any

import click

from estimator_export.cli import native_log, options, serve_flags
from estimator_export.cli.base import Command

if TYPE_CHECKING:
    from estimator_export._tools.serve.platforms import Platform
    from estimator_export._tools.serve.settings import ModelConfig

_PORT = click.IntRange(0, 65535)
_COUNT = click.IntRange(0)
_SWITCH = "[=false]"


def _flag(name: str, **settings: Any) -> options.Decorator:
    """A flag spelled with underscores, as `tensorflow_model_server` spells them. Hyphens work too."""
    return click.option(f"--{name}", show_default=True, **settings)


def _switch(name: str, **settings: object) -> options.Decorator:
    return _flag(name, type=bool, metavar=_SWITCH, **settings)


class _Command(Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # A bare --enable_batching means true, and must not take MODEL_DIR for its value.
        bare = {f"--{option.name}" for option in self.params if option.metavar == _SWITCH}
        bare |= {flag.replace("_", "-") for flag in bare}
        return super().parse_args(ctx, [f"{arg}=true" if arg in bare else arg for arg in args])


@click.command(
    "serve",
    cls=_Command,
    log_level=logging.INFO,
    native_errors=True,
    context_settings={"token_normalize_func": lambda token: token.replace("-", "_")},
)
@click.argument("model_dir", required=False)
@_flag("model_name", metavar="NAME", help="The model's name in routes.  [default: default]")
@_flag("version_name", multiple=True, metavar="NAME", help="What AI Platform's clients call the newest version.")
@_flag("model_base_path", metavar="DIR", help="As MODEL_DIR, but an empty folder is waited on.")
@_flag("model_config_file", metavar="FILE", help="Several models, with version policies and labels.")
@_flag("model_config_file_poll_wait_seconds", type=float, default=0, help="How often to read it again. 0 is never.")
@_switch(
    "allow_version_labels_for_unavailable_models",
    default=False,
    help="Serve a model although a version that its config names is not loaded.",
)
@_flag("host", metavar="ADDRESS", help="There is no authentication.  [default: 127.0.0.1; on a platform, 0.0.0.0]")
@_flag("rest_api_port", type=_PORT, metavar="PORT", help="0 is off.  [default: 8501, or the platform's]")
@_flag("port", type=_PORT, metavar="PORT", help="The gRPC port. 0 is off.  [default: 0; in an image, 8500]")
@_flag("file_system_poll_wait_seconds", type=float, default=1, help="How often to look for versions. 0 is never.")
@_switch(
    "enable_batching",
    default=None,
    help="Also merge requests where the graph does not prove that safe. With =false, none are merged.",
)
@_flag("batching_parameters_file", metavar="FILE", help="The size of a batch, and the number of threads.")
@_flag("max_body_mb", type=click.FloatRange(1e-6, 2000), default=32, help="After gzip too, in MiB.")
@_flag("max_queue_length", type=click.IntRange(1), help="Requests that may wait for one model.  [default: 1024]")
@_flag("rest_api_timeout_in_ms", type=_COUNT, default=30_000, help="The time for an answer, gRPC too. 0 is no limit.")
@_flag("tensorflow_intra_op_parallelism", type=_COUNT, default=0, help="Threads within an op. 0 is one a core.")
@_flag("tensorflow_inter_op_parallelism", type=_COUNT, default=0, help="Ops that run at once. 0 is one a core.")
@_flag("tensorflow_session_parallelism", type=_COUNT, default=0, help="Both of those.")
@_switch("enable_model_warmup", default=True, help="Call a new version before it takes requests.")
@_switch("enable_serialization_as_tensor_content", default=False, help="gRPC replies hold numbers in tensor_content.")
@_flag("monitoring_config_file", metavar="FILE", help="One more route for Prometheus.")
@_flag("access_log", is_flag=True, help="Log every request, and not just those that fail.")
@options.imports
@options.together(*(_switch(name, hidden=True) for name in serve_flags.SWITCHES))
@options.together(*(_flag(name, hidden=True) for name in serve_flags.VALUES))
def command(model_dir: str | None, imports: tuple[str, ...], **flags: Any) -> None:
    """Serve a SavedModel, or the newest version in a folder, to the clients of TF Serving and of the clouds.

    On Cloud Run, SageMaker and Vertex AI, the port, the model and the routes come from the platform. Flags win.
    """
    from estimator_export._tools.serve import platforms, settings

    is_sagemaker_start = platforms.is_sagemaker_argument(model_dir)
    model_dir = None if is_sagemaker_start else model_dir
    flagged = flags["model_config_file"] or flags["model_base_path"]
    platform = platforms.recognise(os.environ, has_model=bool(model_dir or flagged), sagemaker=is_sagemaker_start)
    if (model_dir and flagged) or not (model_dir or flagged or platform.model):
        raise click.UsageError("Give exactly one of MODEL_DIR, --model_base_path, --model_config_file.")
    rest_port, grpc_port = platform.ports(flags["rest_api_port"], flags["port"])
    if rest_port == grpc_port:
        raise click.UsageError("--rest_api_port and --port must differ, and only one of them may be 0.")
    without_effect = serve_flags.without_effect(flags)
    if os.getpid() == 1:  # A container's first process gets only the signals that it handles.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())

    from estimator_export._tools.serve import lifecycle

    both = flags["tensorflow_session_parallelism"]
    lifecycle.size_thread_pools(
        flags["tensorflow_intra_op_parallelism"] or both, flags["tensorflow_inter_op_parallelism"] or both
    )
    _load_tensorflow(imports)
    models, has_default_model = _models(model_dir, flags, platform)
    if any(model.logs_requests for model in models):
        without_effect.append("logging_config")
    batching = None if flags["enable_batching"] is False else settings.Batching()
    if flags["batching_parameters_file"] and batching:
        batching, unused = settings.read_batching_parameters_file(flags["batching_parameters_file"])
        without_effect += unused
    elif flags["batching_parameters_file"]:
        without_effect.append("--batching_parameters_file with --enable_batching=false")
    queue = settings.DEFAULT_QUEUE
    if batching and batching.waiting_batches:
        queue = batching.waiting_batches * batching.rows
    monitoring = flags["monitoring_config_file"]

    lifecycle.serve(
        settings.Settings(
            models=models,
            host=flags["host"] or platform.host,
            rest_port=rest_port,
            grpc_port=grpc_port,
            poll_seconds=flags["file_system_poll_wait_seconds"],
            batching=batching,
            assumes_independent_rows=bool(flags["enable_batching"]),
            limits=settings.Limits(
                body_bytes=int(flags["max_body_mb"] * settings.MEBIBYTE),
                queue=flags["max_queue_length"] or queue,
                seconds=flags["rest_api_timeout_in_ms"] / 1000 or math.inf,
            ),
            config_file=flags["model_config_file"],
            config_poll_seconds=flags["model_config_file_poll_wait_seconds"] if flags["model_config_file"] else 0,
            waits_for_named_versions=flags["allow_version_labels_for_unavailable_models"],
            packs_tensors=flags["enable_serialization_as_tensor_content"],
            warms_up=flags["enable_model_warmup"],
            without_effect=tuple(without_effect),
            metrics_route=settings.read_monitoring_config_file(monitoring) if monitoring else None,
            access_log=flags["access_log"],
            health_route=platform.health_route,
            predict_route=platform.predict_route,
            loads_first=platform.loads_first,
            has_default_model=has_default_model,
            version_names=flags["version_name"],
        ),
        announce=lambda curl: click.echo(f"Ready. Try:\n{curl}"),
    )


def _models(
    model_dir: str | None, flags: dict[str, Any], platform: "Platform"
) -> tuple[tuple["ModelConfig", ...], bool]:
    """What to serve, and whether the first of them is the default. As in TF Serving, a config file wins."""
    from estimator_export._tools.serve import platforms, settings

    if flags["model_config_file"]:
        return settings.read_model_config_file(flags["model_config_file"]), True
    given = model_dir or flags["model_base_path"]
    if not given and platform.model == platforms.SAGEMAKER_MODELS:
        return platforms.sagemaker_models(os.environ, flags["model_name"])
    name = flags["model_name"] or platform.model_name
    waits = bool(flags["model_base_path"]) if given else platform.waits
    return (settings.ModelConfig(name, str(given or platform.model), waits=waits),), True


def _load_tensorflow(imports: tuple[str, ...]) -> None:
    from estimator_export._base.files import uris
    from estimator_export._base.runtime.engines import c_api, c_engine
    from estimator_export._base.runtime.library_files import LibraryFiles

    options.import_all(imports)
    if not c_api.find_library():
        return
    if "tensorflow" not in sys.modules:
        uris.read_with(LibraryFiles())
    if not imports:  # Python opens our own extension modules privately, so the library cannot bind to those.
        c_api.preload_lazily()
    shows_all = logging.getLogger("estimator_export").isEnabledFor(logging.DEBUG)
    with contextlib.nullcontext() if shows_all else native_log.filtered():  # The lack of a GPU is logged as an error.
        c_engine.start_for_serving()
