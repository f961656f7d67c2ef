"""From `--runner` and the pipeline options to a Beam pipeline."""

import contextlib
from collections.abc import Iterator, Sequence

import apache_beam as beam
import grpc
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_provision_api_pb2
from apache_beam.runners.portability.fn_api_runner.fn_runner import ExtendedProvisionInfo, FnApiRunner
from apache_beam.runners.portability.portable_runner import JobServiceHandle

from estimator_export.errors import ConfigError

_LOCAL = {"direct", "directrunner", "fnapi", "fnapirunner"}


@contextlib.contextmanager
def pipeline(runner: str, flags: Sequence[str]) -> Iterator[beam.Pipeline]:
    """An empty pipeline, to be run inside the block.

    Beam's own `DirectRunner` first tries to download Prism, so here that name means the local runner written in Python.
    """
    is_local = runner.lower() in _LOCAL
    try:
        empty = beam.Pipeline(_local_runner(flags) if is_local else runner, PipelineOptions(list(flags)))
    except (ValueError, ImportError, AttributeError) as error:
        raise ConfigError(f"--runner {runner}: {error}") from error
    with _loopback_only() if is_local else contextlib.nullcontext():
        yield empty


def _local_runner(flags: Sequence[str]) -> FnApiRunner:
    """The runner, with the options for its worker processes, whose log would otherwise bury the summary."""
    options = PipelineOptions(["--default_sdk_harness_log_level=ERROR", *flags]).get_all_options()
    encoded = JobServiceHandle.encode_pipeline_options(options)
    provision = beam_provision_api_pb2.ProvisionInfo(pipeline_options=encoded)
    return FnApiRunner(provision_info=ExtendedProvisionInfo(provision))


@contextlib.contextmanager
def _loopback_only() -> Iterator[None]:
    """Keeps the local runner's servers off the network.

    With several workers it listens on every interface, with no authentication and no option to do otherwise, although
    those workers only ever dial `localhost`.
    """
    make_server = grpc.server

    def make_local_server(*args: object, **kwargs: object) -> grpc.Server:
        server = make_server(*args, **kwargs)
        listen = server.add_insecure_port
        server.add_insecure_port = lambda address: listen(f"localhost:{address.rpartition(':')[2]}")
        return server

    grpc.server = make_local_server
    try:
        yield
    finally:
        grpc.server = make_server
