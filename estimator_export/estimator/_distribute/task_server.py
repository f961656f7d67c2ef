"""The TensorFlow server through which a task takes part in a cluster."""

import contextlib
import copy
import logging
import socket
import sys
from pathlib import Path

import tensorflow as tf

from estimator_export._base.tf_private import training as tf_training
from estimator_export.estimator._specs.cluster import TaskType
from estimator_export.estimator._specs.run_config import RunConfig

_log = logging.getLogger(__name__)
_LOOPBACK = ("localhost:", "127.", "[::1]:")
_STRATEGY_SERVERS: dict[str, tf.distribute.Server] = {}
_CONFINED_PORTS: set[int] = set()


def start_server(config: RunConfig) -> tf.distribute.Server:
    """Starts this task's server. If the whole cluster is on loopback, it accepts only local connections."""
    return _start(config, tf.compat.v1.ConfigProto(gpu_options=config.session_config.gpu_options))


def serve_strategy(config: RunConfig, session_config: tf.compat.v1.ConfigProto) -> str:
    """Sees that this task has a server for its strategy's sessions, and returns the target of those."""
    address = _address(config)
    if tf_training.has_started_server(config.train_distribute):
        _keep_local(config)
    elif address not in _STRATEGY_SERVERS:  # A server cannot be stopped, so it serves every `train()`.
        server_config = copy.deepcopy(session_config)
        server_config.ClearField("device_filters")
        _STRATEGY_SERVERS[address] = _start(config, server_config)
    return config.master or f"grpc://{address}"


def _start(config: RunConfig, server_config: tf.compat.v1.ConfigProto) -> tf.distribute.Server:
    # The evaluator may have an address, but runs no server. A session without device filters would wait for it.
    jobs = {job: tasks for job, tasks in config.cluster_spec.as_dict().items() if job != TaskType.EVALUATOR}
    server = tf.distribute.Server(jobs, config.task_type, config.task_id, config.protocol, server_config)
    _keep_local(config, server.target)
    return server


def _address(config: RunConfig) -> str:
    return config.cluster_spec.task_address(config.task_type, config.task_id)


def _keep_local(config: RunConfig, target: str | None = None) -> None:
    cluster = config.cluster_spec
    if all(address.startswith(_LOOPBACK) for job in cluster.jobs for address in filter(None, cluster.job_tasks(job))):
        port = int((target or _address(config)).rpartition(":")[2])
        if port not in _CONFINED_PORTS and not _confine_to_loopback(port):
            _log.warning("TensorFlow listens on port %d of every interface, unauthenticated. Use a firewall.", port)
        _CONFINED_PORTS.add(port)


def _confine_to_loopback(port: int) -> bool:
    """TensorFlow always listens on every interface. Linux lets us tie its socket to one afterwards."""
    if sys.platform != "linux":
        return False
    confined = False
    for entry in Path("/proc/self/fd").iterdir():
        # Most descriptors are not sockets, and kernels before 5.7 keep this option for root.
        with contextlib.suppress(OSError):
            if not str(entry.readlink()).startswith("socket:"):
                continue
            with socket.fromfd(int(entry.name), socket.AF_INET6, socket.SOCK_STREAM) as duplicate:
                listening = duplicate.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
                if listening and duplicate.getsockname()[1:2] == (port,):
                    duplicate.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
                    confined = True
    return confined
