"""A base path that TF Serving watches, written so that its highest version always loads."""

import re
from abc import ABC, abstractmethod
from collections.abc import Container
from pathlib import Path
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from trinity_tf import atomic
from trinity_tf.errors import InputError

GRAPH = "saved_model.pb"

Files = dict[str, bytes]  # Contents, by path within a version.

_STAGE = re.compile(r"\.\d+\.partial")  # Not an integer, so TF Serving ignores it.
_EXTRAS = {"gs": "gcs", "gcs": "gcs", "s3": "s3", "s3a": "s3"}
_WITH_FOLDERS = {"file", "sftp", "ssh", "ftp", "smb", "hdfs", "webhdfs"}


def read_export(folder: Path) -> Files:
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def open_destination(url: str) -> "Destination":
    protocol = fsspec.utils.get_protocol(url)
    try:
        store, base = fsspec.core.url_to_fs(url, use_listings_cache=False)
    except ImportError as error:
        if protocol not in _EXTRAS:
            raise
        raise InputError(f'it needs `pip install ".[{_EXTRAS[protocol]}]"`') from error
    has_folders = protocol in _WITH_FOLDERS or isinstance(store, LocalFileSystem)
    return (_Folder if has_folders else _Bucket)(store, base.rstrip("/"))


class Destination(ABC):
    def __init__(self, store: Any, base: str) -> None:
        self._store, self._base = store, base

    @abstractmethod
    def put(self, version: int, export: Files) -> None:
        """Adds a version, or replaces a damaged one."""

    @abstractmethod
    def _delete(self, child: str) -> None: ...

    def remove(self, version: int) -> None:
        self._delete(str(version))

    def remove_stages(self) -> None:
        for child in filter(_STAGE.fullmatch, self._children()):
            self._delete(child)

    def versions(self) -> list[int]:
        return sorted(int(child) for child in self._children() if child.isdecimal())

    def read(self, child: int | str, wanted: Container[str]) -> Files:
        """Every file of a version or a stage. Those not `wanted` are listed, as empty."""
        return {
            name: self._store.cat_file(f"{self._base}/{child}/{name}") if name in wanted else b""
            for name in self._names(child)
        }

    def _children(self) -> list[str]:
        try:
            paths = self._store.ls(self._base, detail=False)
        except FileNotFoundError:
            return []
        return [path.rstrip("/").rpartition("/")[2] for path in paths]

    def _names(self, child: int | str) -> list[str]:
        prefix = f"{self._base}/{child}/"
        paths = self._store.find(prefix.rstrip("/"))
        return [p.removeprefix(prefix) for p in paths if p.startswith(prefix) and p[-1] != "/"]

    def _verify(self, child: int | str, export: Files) -> None:
        copy = self.read(child, export)
        for name, contents in export.items():
            if copy.get(name) != contents:
                raise OSError(f"{child}/{name} differs from what was sent")


class _Folder(Destination):
    """A version appears, and disappears, in one rename."""

    def put(self, version: int, export: Files) -> None:
        stage, target = _stage(version), f"{self._base}/{version}"
        if isinstance(self._store, LocalFileSystem):
            with atomic.staged(Path(target)) as path:  # This also syncs it to the disk.
                self._write(path.name, export)
                self.remove(version)
        else:
            self._write(stage, export)
            self.remove(version)
            self._store.mv(f"{self._base}/{stage}", target, recursive=True)

    def remove(self, version: int) -> None:
        if version in self.versions():
            hidden = _stage(0)  # Versions start at 1.
            self._store.mv(f"{self._base}/{version}", f"{self._base}/{hidden}", recursive=True)
            self._delete(hidden)

    def _write(self, child: str, export: Files) -> None:
        for name, contents in export.items():
            path = f"{self._base}/{child}/{name}"
            self._store.makedirs(path.rpartition("/")[0], exist_ok=True)
            self._store.pipe_file(path, contents)
        self._verify(child, export)

    def _delete(self, child: str) -> None:
        self._store.rm(f"{self._base}/{child}", recursive=True)


class _Bucket(Destination):
    """There is no rename, so a checked stage is copied within the store, an object at a time.

    Nothing here calls `makedirs`, which would create a bucket that is missing.
    """

    def put(self, version: int, export: Files) -> None:
        stage = _stage(version)
        try:
            for name, contents in export.items():
                self._store.pipe_file(f"{self._base}/{stage}/{name}", contents)
        except FileNotFoundError as error:
            bucket = self._base.partition("/")[0]
            raise InputError(f"there is no bucket {bucket}; check the name or create it") from error
        self._verify(stage, export)
        for name in sorted(export, key=_loading_order):
            self._store.cp_file(f"{self._base}/{stage}/{name}", f"{self._base}/{version}/{name}")
        self._verify(version, export)
        self._delete(stage)

    def _delete(self, child: str) -> None:
        for name in sorted(self._names(child), key=_loading_order, reverse=True):
            self._store.rm_file(f"{self._base}/{child}/{name}")


def _stage(version: int) -> str:
    return f".{version}.partial"


def _loading_order(name: str) -> tuple[bool, bool, str]:
    """An order in which the version loads after each file, wherever the copying stops.

    The graph holds the weights and vocabularies as constants, so it serves alone. TF Serving reads
    the checkpoint only if its index exists, so that goes last.
    """
    return name != GRAPH, name.endswith(".index"), name
