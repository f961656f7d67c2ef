"""A server's life: open the ports, load the models, watch their folders, and drain on a signal."""

import asyncio
import dataclasses
import gc
import logging
import os
import signal
import socket
import sys
import threading
import time
import urllib.parse
import weakref
from collections.abc import Callable

from estimator_export._base.checks import sample_requests
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE
from estimator_export._tools.serve.settings import Settings, read_model_config_file
from estimator_export.errors import ConfigError, Error, needs_extra

with needs_extra("serve", "estimator-export serve"):
    from estimator_export._tools.serve.http import server as http
    from estimator_export._tools.serve.models import Models
    from estimator_export._tools.serve.rest import RestApi
    from estimator_export._tools.serve.scheduler import CORES

_log = logging.getLogger(__name__)

_OBJECTS_BETWEEN_COLLECTIONS = 10_000
"""A few dozen requests in flight pass Python's default, so that each batch would start a search for cycles."""


def serve(settings: Settings, announce: Callable[[str], None]) -> None:
    """Serves until SIGTERM or SIGINT, then finishes the requests in flight.

    Args:
        announce: Gets a command to try.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if sys.platform == "win32":
        asyncio.run(_serve(settings, announce))
        return
    with needs_extra("serve", "estimator-export serve"):
        import uvloop
    uvloop.run(_serve(settings, announce))


def size_thread_pools(intra_op: int, inter_op: int) -> None:
    """Call it before TensorFlow loads, which would count the host's cores and not the container's. 0 is one a core."""
    for variable, threads in {"TF_NUM_INTRAOP_THREADS": intra_op, "TF_NUM_INTEROP_THREADS": inter_op}.items():
        os.environ[variable] = str(threads or os.environ.get(variable) or CORES)


async def _serve(settings: Settings, announce: Callable[[str], None]) -> None:
    loop, models = asyncio.get_running_loop(), Models(settings)
    if settings.loads_first:
        models.start()
    ended: asyncio.Queue[BaseException | None] = asyncio.Queue()

    def end(error: BaseException | None = None) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(ended.put_nowait, error)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: end())
    stopping = threading.Event()

    def watch() -> None:
        try:
            _watch(models, announce, stopping)
        except BaseException as error:  # A server that went on without its watcher would never load another version.
            end(error)

    watcher = threading.Thread(target=watch, daemon=True)
    rest = grpc = None
    if settings.rest_port:
        rest = http.Server(RestApi(models), settings.limits)
        await rest.start(_listen(settings))
        _log.info("REST is listening on %s.", settings.address(settings.rest_port))
    if settings.grpc_port:
        with needs_extra("grpc", "--port"):
            from estimator_export._tools.serve import grpc_api

        grpc = grpc_api.make_server(models)
        await grpc.start()
        _log.info("gRPC is listening on %s.", settings.address(settings.grpc_port))
    if settings.without_effect:
        _log.warning("These settings have no effect here: %s.", ", ".join(settings.without_effect))
    if not settings.loads_first:
        _log.info("Loading. Requests get 503 until a version is ready.")
    watcher.start()
    error = await ended.get()
    if not error:
        _log.info("Finishing the requests in flight.")
    stopping.set()
    models.is_stopping = True
    patience = settings.limits.transfer_seconds
    await asyncio.gather(*(api.stop(patience) for api in (rest, grpc) if api))
    await asyncio.to_thread(watcher.join, patience)  # TensorFlow must not be loading at exit.
    if error:
        raise error


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.rest_port), family=family, backlog=http.BACKLOG)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (")[0]
        raise ConfigError(
            f"Cannot listen on {settings.address(settings.rest_port)}: {reason}. Try another --rest_api_port."
        ) from error


def _watch(models: Models, announce: Callable[[str], None], stopping: threading.Event) -> None:
    if not models.settings.loads_first:
        models.start()
    periods = {_refresh_versions: models.settings.poll_seconds, _refresh_config: models.settings.config_poll_seconds}
    due = {look: time.monotonic() + seconds for look, seconds in periods.items() if seconds > 0}
    announced = False
    in_memory: weakref.WeakSet[object] = weakref.WeakSet()
    while True:
        served = [servable.model for versions in models.by_name.values() for servable in versions.loaded.values()]
        in_memory.update(served)
        if len(in_memory) > len(served):
            gc.collect()  # A failed request's traceback refers to its version, and may come after the swap.
        if not announced and models.ready:
            announced = True
            try:
                if command := _curl(models):
                    announce(command)
            except Exception as error:  # Such as a stdout that nobody reads.
                _log.warning("The server is ready, but could not print a request to try: %s", error)
        look = min(due, key=due.__getitem__, default=None)
        if stopping.wait(max(0, due[look] - time.monotonic()) if look else None):
            return
        if look:
            look(models)
            due[look] = time.monotonic() + periods[look]


def _refresh_versions(models: Models) -> None:
    for versions in models.by_name.values():
        try:
            versions.refresh()
        except Exception:
            _log.exception("Model %r could not be refreshed.", versions.config.name)


def _refresh_config(models: Models) -> None:
    path = str(models.settings.config_file)
    try:
        models.reconfigure(read_model_config_file(path))
    except (Error, OSError) as error:
        _log.error("%s is not applied, and the models stay as they were. %s", path, error)


def _curl(models: Models) -> str | None:
    settings = models.settings
    servable = next(iter(models.by_name.values())).get()
    signatures = servable.model.signatures
    if not settings.rest_port:
        return None
    reachable = dataclasses.replace(
        settings, host={"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    )
    url = f"http://{reachable.address(settings.rest_port)}/v1/models/{urllib.parse.quote(servable.name, safe='')}"
    signature = signatures.get(DEFAULT_SIGNATURE) or next(iter(signatures.values()))
    return sample_requests.curl(signature, f"{url}:predict", servable.location) or f"curl '{url}/metadata'"
