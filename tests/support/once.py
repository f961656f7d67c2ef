"""Builds something costly once in a test run, however its tests are spread over the workers."""

import fcntl
import os
import shutil


def folder(tmp_path_factory, name, fill):
    """A folder that `fill(folder)` has written. A worker that asks for it meanwhile waits."""
    root = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        root = root.parent  # It holds each worker's own folder.
    shared, finished = root / name, root / f"{name}.finished"
    with (root / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            shutil.rmtree(shared, ignore_errors=True)  # What a failed attempt left.
            shared.mkdir()
            fill(shared)
            finished.touch()
    return shared
