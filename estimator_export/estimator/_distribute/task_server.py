"""The TensorFlow server through which a task takes part in a cluster."""

import contextlib
import logging
import socket
import sys
from pathlib import Path

import tensorflow as tf

from estimator_export.estimator._specs.run_config import RunConfig

_log = logging.getLogger(__name__)
_LOOPBACK = ("localhost:", "127.", "[::1]:")


def start_server(config: RunConfig) -> tf.distribute.Server:
    """Starts this task's server. If the whole cluster is on loopback, it accepts only local connections."""
    cluster = config.cluster_spec
    server_config = tf.compat.v1.ConfigProto(gpu_options=config.session_config.gpu_options)
    server = tf.distribute.Server(cluster, config.task_type, config.task_id, config.protocol, server_config)
    if all(address.startswith(_LOOPBACK) for job in cluster.jobs for address in filter(None, cluster.job_tasks(job))):
        port = int(server.target.rpartition(":")[2])
        if not _confine_to_loopback(port):
            _log.warning("TensorFlow listens on port %d of every interface, unauthenticated. Use a firewall.", port)
    return server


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
