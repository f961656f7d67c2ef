"""Builds and runs a build folder's image with buildah, on a Debian base that is made here. It needs root.

Only debootstrap and `pip download` use the network. The build takes its wheels from a folder.
"""

import contextlib
import ctypes
import dataclasses
import fcntl
import json
import os
import shutil
import socket
import struct
import subprocess
import sys
from pathlib import Path

_CLONE_NEWNET = 0x40000000
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1
_READ_ONLY = ("models", "opt", "run/lock", "tmp", "usr", "var")
"""The folders that hold the image's own files, or that any user could write to."""


def why_not_here():
    if not (shutil.which("buildah") and shutil.which("debootstrap") and os.geteuid() == 0):
        return "an image needs buildah, debootstrap and root"
    return None if sys.version_info[:2] == (3, 11) else "the pins must be for Python 3.11, which Debian 12 has"


@contextlib.contextmanager
def no_network():
    """Gives this thread, and the processes that it starts, a network of their own with only loopback."""
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open("rb") as outside:
        assert libc.unshare(_CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        try:
            with socket.socket() as handle:
                fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
            yield
        finally:
            assert libc.setns(outside.fileno(), _CLONE_NEWNET) == 0


def _run(*argv):
    done = subprocess.run([str(arg) for arg in argv], capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, f"{argv}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout.strip()


@dataclasses.dataclass(frozen=True)
class Container:
    buildah: list
    name: str
    root: Path
    config: dict

    @property
    def package_bytes(self):
        """The size of the image's Python packages."""
        folders = [self.root / "opt/venv", self.root / "opt/estimator-export"]
        return sum(path.lstat().st_size for folder in folders for path in folder.rglob("*"))

    def argv(self, *command, env=None, volumes=None, user=None, scratch=False):
        """Runs a command as the image's user, with the image's folders and `{inside: outside}` mounted read-only.

        With `scratch`, /tmp can be written to.
        """
        for inside in volumes or {}:
            (self.root / inside.lstrip("/")).mkdir(parents=True, exist_ok=True)
        mounts = {f"/{name}": self.root / name for name in _READ_ONLY} | (volumes or {})
        if scratch:
            del mounts["/tmp"]
        flags = [f"--volume={outside}:{inside}:ro" for inside, outside in mounts.items()]
        flags += [f"--env={name}={value}" for name, value in (env or {}).items()]
        flags += [f"--user={user}"] if user else []
        return [*self.buildah, "run", "--isolation=chroot", *flags, self.name, "--", *command]


@contextlib.contextmanager
def built(folder, work):
    """A container of the image that `folder` builds. All of buildah's storage is in `work`, and is removed."""
    buildah = ["buildah", f"--root={work / 'storage'}", f"--runroot={work / 'state'}", "--storage-driver=vfs"]
    debian, wheels = work / "debian", work / "wheels"
    try:
        bootstrap = ["debootstrap", "--variant=minbase", "--include=python3-venv", "bookworm", debian]
        with subprocess.Popen(bootstrap, stdout=subprocess.DEVNULL) as making:
            _run(sys.executable, "-m", "pip", "download", "--no-deps", "-r", folder / "requirements.txt", "-d", wheels)
        assert making.returncode == 0, "debootstrap failed"
        with no_network():
            base = _run(*buildah, "from", "scratch")
            _run(*buildah, "add", base, debian, "/")
            path = "PATH=/usr/local/bin:/usr/bin:/bin"
            _run(*buildah, "config", f"--env={path}", "--env=PIP_NO_INDEX=1", "--env=PIP_FIND_LINKS=/wheels", base)
            _run(*buildah, "commit", "--rm", base, "localhost/base")
            flags = ["--isolation=chroot", "--pull-never", f"--volume={wheels}:/wheels:ro", "--tag=localhost/model"]
            said = _run(*buildah, "build", *flags, "--build-arg=BASE_IMAGE=localhost/base", folder)
            assert "The sample request got its answer." in said
            name = _run(*buildah, "from", "--pull-never", "localhost/model")
            config = json.loads(_run(*buildah, "inspect", "--type=image", "localhost/model"))["OCIv1"]["config"]
        yield Container(buildah, name, Path(_run(*buildah, "mount", name)), config)
    finally:
        for name in ("storage", "state", "debian", "wheels"):
            shutil.rmtree(work / name, ignore_errors=True)
