"""Object stores for Beam, which finds each by its scheme. Beam's own code matches patterns on them."""

import io
from pathlib import Path

import tensorflow as tf
from apache_beam.io.filesystem import FileMetadata
from apache_beam.io.localfilesystem import LocalFileSystem


class Bucket(LocalFileSystem):
    """`bucket://PATH` is PATH on this machine, with a flat listing: long names, and no folders."""

    @classmethod
    def scheme(cls):
        return "bucket"

    def has_dirs(self):
        return False

    def mkdirs(self, path):
        """A bucket has no folders to make."""

    def _list(self, prefix):
        for path in _path(prefix.rpartition("/")[0]).rglob("*"):
            uri = f"{self.scheme()}://{path}"
            if path.is_file() and uri.startswith(prefix):
                yield self.metadata(uri)
            elif path.is_dir() and f"{uri}/".startswith(prefix) and not any(path.iterdir()):
                yield FileMetadata(f"{uri}/", 0)  # As a console's "create folder" leaves it.

    def metadata(self, path):
        return FileMetadata(path, _path(path).stat().st_size, _path(path).stat().st_mtime)

    def exists(self, path):
        return _path(path).is_file()

    def _path_open(self, path, mode, *args):
        _path(path).parent.mkdir(parents=True, exist_ok=True)
        return _path(path).open(mode)

    def create(self, path, *args, **options):
        """Beam's own would make the URI's folders in the current one."""
        return self._path_open(path, "wb")

    def rename(self, sources, targets):
        _path(*sources).rename(_path(*targets))

    def delete(self, paths):
        _path(*paths).unlink()


class PrivateBucket(Bucket):
    """It answers only when the pipeline's options name its project."""

    @classmethod
    def scheme(cls):
        return "private"

    def __init__(self, pipeline_options):
        if not pipeline_options or pipeline_options.get_all_options()["project"] != "mine":
            raise PermissionError("Not your project")


class Ram(Bucket):
    """TensorFlow's `ram://`, for reading."""

    @classmethod
    def scheme(cls):
        return "ram"

    def _list(self, prefix):
        uris = (
            f"{folder}/{name}" for folder, _, names in tf.io.gfile.walk(prefix.rpartition("/")[0]) for name in names
        )
        return [self.metadata(uri) for uri in uris if uri.startswith(prefix)]

    def metadata(self, path):
        return FileMetadata(path, tf.io.gfile.stat(path).length)

    def exists(self, path):
        return tf.io.gfile.exists(path) and not tf.io.gfile.isdir(path)

    def _path_open(self, path, mode, *args):
        return io.BytesIO(tf.io.gfile.GFile(path, mode).read())


class HdfsError(Exception):
    pass


class HdfsClient:
    """What Beam's own HDFS file system calls of the `hdfs` package, on this machine's files. It opens no connection."""

    def __init__(self, url, user):
        pass

    def status(self, path, strict=True):
        if not Path(path).exists():
            return None
        facts = Path(path).stat()
        return {"length": facts.st_size if Path(path).is_file() else 0, "modificationTime": facts.st_mtime_ns // 10**6}

    def list(self, path, status):
        if Path(path).name == "locked":
            raise HdfsError("Permission denied")
        if Path(path).is_file():
            raise HdfsError(f"{path!r} is not a directory.")
        return [(child.name, self.status(child)) for child in Path(path).iterdir()]

    def read(self, path, offset, length):
        return io.BytesIO(Path(path).read_bytes()[offset : offset + length])

    def write(self, path):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        return Path(path).open("xb")

    def rename(self, source, target):
        assert not Path(target).exists()
        Path(source).rename(target)

    def delete(self, path, recursive):
        Path(path).unlink()


def _path(uri):
    return Path(uri.partition("://")[2])
