"""The TensorFlow server through which a task takes part in a cluster."""

import contextlib
import copy
import os
import socket
import sys
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from estimator_export._base.tf_private import training as tf_training
from estimator_export.errors import ConfigError
from estimator_export.estimator._specs.cluster import TaskType
from estimator_export.estimator._specs.run_config import RunConfig

_OPEN_PORTS_SWITCH = "ESTIMATOR_EXPORT_ALLOW_OPEN_PORTS"
_LOOPBACK_PEERS = ("127.", "::1")
_LOOPBACK = ("localhost:", "127.", "[::1]:")
_STRATEGY_SERVERS: dict[str, tf.distribute.Server] = {}
_CONFINED_PORTS: set[int] = set()


def start_server(config: RunConfig) -> tf.distribute.Server:
    """Starts this task's server. If the whole cluster is on loopback, it accepts only local connections."""
    return _start(config, tf.compat.v1.ConfigProto(gpu_options=config.session_config.gpu_options))


def serve_strategy(config: RunConfig, session_config: tf.compat.v1.ConfigProto) -> str:
    """Sees that this task has a server for its strategy's sessions, and returns the target of those."""
    address = _address(config)
    # A server cannot be stopped, so it serves every `train()`.
    if not tf_training.has_started_server(config.train_distribute) and address not in _STRATEGY_SERVERS:
        server_config = copy.deepcopy(session_config)
        server_config.ClearField("device_filters")
        _STRATEGY_SERVERS[address] = _start(config, server_config)
    return config.master or f"grpc://{address}"


def confine_strategys_server(config: RunConfig) -> None:
    """A strategy that is made eagerly starts a server of its own, in the evaluator too."""
    for strategy in filter(None, (config.train_distribute, config.eval_distribute)):
        if not tf_training.has_started_server(strategy):
            continue
        resolver = strategy.cluster_resolver  # An evaluator's `config` has no cluster.
        if _needs_confining(cluster := resolver.cluster_spec()):
            _confine_to_loopback(cluster.task_address(resolver.task_type, resolver.task_id))


def _start(config: RunConfig, server_config: tf.compat.v1.ConfigProto) -> tf.distribute.Server:
    # The evaluator may have an address, but runs no server. A session without device filters would wait for it.
    jobs = {job: tasks for job, tasks in config.cluster_spec.as_dict().items() if job != TaskType.EVALUATOR}
    stays_local = _needs_confining(config.cluster_spec)
    # It listens from here on, but handles no request until it is started.
    server = tf.distribute.Server(jobs, config.task_type, config.task_id, config.protocol, server_config, start=False)
    if stays_local:
        _confine_to_loopback(server.target)
    server.start()
    return server


def _address(config: RunConfig) -> str:
    return config.cluster_spec.task_address(config.task_type, config.task_id)


def _needs_confining(cluster: tf.train.ClusterSpec) -> bool:
    """Whether the whole cluster is on loopback. TensorFlow listens on every interface, and only Linux can undo that.

    Raises:
        ConfigError: This system cannot, and the user has not accepted open ports.
    """
    addresses = (address for job in cluster.jobs for address in filter(None, cluster.job_tasks(job)))
    if not all(address.startswith(_LOOPBACK) for address in addresses):
        return False
    with contextlib.suppress(OSError), socket.socket() as trial:  # Kernels before 5.7 keep this option for root.
        if sys.platform == "linux":
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
            return True
    if os.environ.get(_OPEN_PORTS_SWITCH) != "1":
        raise _open_ports_error()
    return False


def _open_ports_error() -> ConfigError:
    return ConfigError(
        "The cluster is on loopback, but on this system TensorFlow's servers listen on every interface, and run code "
        f"for anyone who connects. Block their ports with a firewall and set {_OPEN_PORTS_SWITCH}=1, or train in one "
        "process."
    )


def _confine_to_loopback(address: str) -> None:
    """Ties a server's socket to loopback, and ends the connections that have come from elsewhere."""
    port = int(address.rpartition(":")[2])
    if port in _CONFINED_PORTS:
        return
    for listener in _sockets_on(port, listening=True):
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        _CONFINED_PORTS.add(port)
    if port not in _CONFINED_PORTS and os.environ.get(_OPEN_PORTS_SWITCH) != "1":
        raise _open_ports_error()
    for connection in _sockets_on(port, listening=False):
        with contextlib.suppress(OSError):  # It has ended by itself.
            if not connection.getpeername()[0].removeprefix("::ffff:").startswith(_LOOPBACK_PEERS):
                connection.shutdown(socket.SHUT_RDWR)


def _sockets_on(port: int, *, listening: bool) -> Iterator[socket.socket]:
    """This process's sockets that listen on a port, or those that it has accepted there."""
    for entry in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):  # Most descriptors are not sockets.
            if not str(entry.readlink()).startswith("socket:"):
                continue
            with socket.fromfd(int(entry.name), socket.AF_INET6, socket.SOCK_STREAM) as duplicate:
                is_listening = bool(duplicate.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN))
                if is_listening == listening and duplicate.getsockname()[1:2] == (port,):
                    yield duplicate
