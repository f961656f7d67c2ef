"""`estimator-export serve`."""

import logging
from collections.abc import Callable
from typing import Any

import click

from estimator_export.cli import options
from estimator_export.cli.base import Command

_PORT = click.IntRange(0, 65535)


def _flag(name: str, **settings: Any) -> Callable[[Any], Any]:
    """A flag spelled with underscores, as `tensorflow_model_server` spells them. Hyphens work too."""
    return click.option(f"--{name}", show_default=True, **settings)


class _Command(Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # A bare --enable_batching means true, and must not take MODEL_DIR for its value.
        bare = ("--enable_batching", "--enable-batching")
        return super().parse_args(ctx, [f"{arg}=true" if arg in bare else arg for arg in args])


@click.command(
    "serve",
    cls=_Command,
    log_level=logging.INFO,
    native_errors=True,
    context_settings={"token_normalize_func": lambda token: token.replace("-", "_")},
)
@click.argument("model_dir", required=False)
@_flag("model_name", default="default", metavar="NAME", help="The model's name in routes.")
@_flag("model_base_path", metavar="DIR", help="As MODEL_DIR, but an empty folder is waited on.")
@_flag("model_config_file", metavar="FILE", help="Several models, with version policies and labels.")
@_flag("host", metavar="ADDRESS", help="There is no authentication.  [default: 127.0.0.1; on Vertex AI, 0.0.0.0]")
@_flag("rest_api_port", type=_PORT, metavar="PORT", help="0 is off.  [default: 8501, or AIP_HTTP_PORT]")
@_flag("port", type=_PORT, default=0, metavar="PORT", help="The gRPC port. 0 is off.")
@_flag("file_system_poll_wait_seconds", type=float, default=1, help="How often to look for versions. 0 is never.")
@_flag(
    "enable_batching",
    type=bool,
    default=False,
    metavar="[=false]",
    help="Merge concurrent requests. It assumes that no instance's answer depends on the others in its batch.",
)
@_flag("max_body_mb", type=click.FloatRange(0, 2000, min_open=True), default=32, help="After gzip too, in MiB.")
@_flag("max_queue_length", type=click.IntRange(1), default=1024, help="Requests that may wait for one model.")
@_flag("rest_api_timeout_in_ms", type=click.IntRange(1), default=30_000, help="The time for an answer, gRPC too.")
@_flag("access_log", is_flag=True, help="Log every request, and not just those that fail.")
@options.imports
def command(model_dir: str | None, imports: tuple[str, ...], **flags: Any) -> None:
    """Serve a SavedModel, or the newest version in a folder, with TF Serving's and Vertex AI's APIs."""
    from estimator_export.server import settings

    vertex = settings.Vertex.from_environment()
    given = [location for location in (model_dir, flags["model_base_path"], flags["model_config_file"]) if location]
    if len(given) > 1 or not (given or vertex.storage_uri):
        raise click.UsageError("Give exactly one of MODEL_DIR, --model_base_path, --model_config_file.")
    rest_port = (vertex.port or 8501) if flags["rest_api_port"] is None else flags["rest_api_port"]
    if rest_port == flags["port"]:
        raise click.UsageError("--rest_api_port and --port must differ, and only one of them may be 0.")
    if flags["model_config_file"]:
        models = settings.read_model_config_file(flags["model_config_file"])
    else:
        base_path = given[0] if given else str(vertex.storage_uri)
        models = (settings.ModelConfig(flags["model_name"], base_path, waits=bool(flags["model_base_path"])),)

    from estimator_export.server.lifecycle import serve

    options.import_all(imports)
    serve(
        settings.Settings(
            models=models,
            host=flags["host"] or ("0.0.0.0" if vertex.port else "127.0.0.1"),
            rest_port=rest_port,
            grpc_port=flags["port"],
            poll_seconds=flags["file_system_poll_wait_seconds"],
            batching=flags["enable_batching"],
            limits=settings.Limits(
                body_bytes=int(flags["max_body_mb"] * settings.MEBIBYTE),
                queue=flags["max_queue_length"],
                seconds=flags["rest_api_timeout_in_ms"] / 1000,
            ),
            access_log=flags["access_log"],
            health_route=vertex.health_route,
            predict_route=vertex.predict_route,
        ),
        announce=lambda curl: click.echo(f"Ready. Try:\n{curl}"),
    )
