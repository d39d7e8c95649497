"""The plain files inside a compressed file or an archive, which is known by its first bytes."""

import bz2
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import zstandard

from trinity_tf.errors import InputError
from trinity_tf.logs import formats, limits

DAMAGED = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zstandard.ZstdError,
)

_MAX_LAYERS = 4  # A .csv.gz in a .tar.gz has three.
_CHUNK_BYTES = 2**16
_ZSTD_CHUNK_BYTES = 2**11  # Its output cannot be capped, and this gives at most 64 MiB.
_TAR_END = bytes(tarfile.BLOCKSIZE)
_TABLE_METADATA = re.compile(r"(^|/)(_delta_log|_spark_metadata|\.hoodie)/|\.metadata\.json$")


class _ZstdFrame:
    """Gives Zstandard the interface of the standard library's decompressors."""

    def __init__(self) -> None:
        self._frame = zstandard.ZstdDecompressor(max_window_size=2**31).decompressobj()

    def decompress(self, chunk: memoryview, _: int) -> bytes:
        return self._frame.decompress(chunk)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._frame, name)


_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    rb"\x1f\x8b": lambda: zlib.decompressobj(wbits=zlib.MAX_WBITS | 16),
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.BZ2Decompressor,
    rb"\xfd7zXZ\x00": lzma.LZMADecompressor,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": _ZstdFrame,
}


@dataclass(frozen=True)
class Member:
    path: Path  # Inside an archive, the archive's path and then its own.
    content: bytes
    passed_over: str | None = None  # Why its name keeps it out of the log.


def is_packed(head: bytes) -> bool:
    return _is_zip(head) or _is_tar(head) or _decompressor(head) is not None


def unpack(path: Path) -> Iterator[Member]:
    """Yields a plain file itself. Raises if an archive is cut off or expands beyond the limits."""
    stored = path.stat().st_size
    limits.check_size(stored, stored)
    return _Unpacker(stored).members(path, path.read_bytes(), layers=0)


class _Unpacker:
    """Counts what all the layers of one file expand to."""

    def __init__(self, stored: int) -> None:
        self._stored, self._unpacked = stored, 0

    def members(self, path: Path, content: bytes, layers: int) -> Iterator[Member]:
        formats.check_supported(path.name, content)
        if not content and path.suffix.lower() in formats.PACKED_SUFFIXES and layers == 0:
            raise EOFError("it is cut off before its end")
        if not is_packed(content):
            yield Member(path, content)
        elif layers == _MAX_LAYERS:
            raise InputError(f"is packed more than {_MAX_LAYERS} times over; unpack it")
        elif decompressor := _decompressor(content):
            content = self._decompress(content, decompressor, is_outermost=layers == 0)
            formats.check_supported(path.stem, content)
            yield from self.members(path, content, layers + 1)
        else:
            entries = self._zip_entries(content) if _is_zip(content) else self._tar_entries(content)
            for name, inner in entries:
                if _TABLE_METADATA.search(name):
                    raise InputError(f"holds a table with its metadata ({name}); unpack it")
                parts = PurePath(name.lstrip("/")).parts
                reason = next(filter(None, map(formats.reason_to_pass_over, parts)), None)
                if reason:
                    yield Member(path.joinpath(*parts), b"", reason)
                else:
                    yield from self.members(path.joinpath(*parts), inner, layers + 1)

    def _count(self, size: int, stored: int) -> None:
        self._unpacked += size
        limits.check_size(self._unpacked, stored)

    def _decompress(
        self, content: bytes, decompressor: Callable[[], Any], is_outermost: bool
    ) -> bytes:
        """Reads every frame. The libraries' file objects can end early without a word."""
        step = _ZSTD_CHUNK_BYTES if decompressor is _ZstdFrame else _CHUNK_BYTES
        plain, view, position = io.BytesIO(), memoryview(content), 0
        while position < len(content):
            frame = decompressor()
            while not frame.eof:
                chunk = view[position : position + step]
                if not chunk:
                    raise EOFError("it is cut off before its end")
                position += len(chunk)
                # Judging by the share read so far stops a large bomb as early as a small one.
                stored = position if is_outermost else self._stored
                room = limits.allowed_bytes(stored) - self._unpacked
                self._count(plain.write(frame.decompress(chunk, max(room, 0) + 1)), stored)
            position -= len(frame.unused_data)
            while position < len(content) and content[position] == 0:  # Padding.
                position += 1
        return plain.getvalue()

    def _zip_entries(self, content: bytes) -> Iterator[tuple[str, bytes]]:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if "xl/workbook.xml" in archive.namelist():
                raise formats.unsupported("a spreadsheet")
            entries = [entry for entry in archive.infolist() if not entry.is_dir()]
            self._count(sum(entry.file_size for entry in entries), self._stored)
            for entry in entries:
                try:
                    with archive.open(entry) as file:
                        inner = file.read(entry.file_size + 1)
                except RuntimeError as error:  # A password, or a method such as Deflate64.
                    raise InputError(f"cannot be read: {error}") from error
                yield entry.filename, inner

    def _tar_entries(self, content: bytes) -> Iterator[tuple[str, bytes]]:
        with tarfile.open(fileobj=io.BytesIO(content), mode="r:", ignore_zeros=True) as archive:
            end = 0
            for entry in archive:
                self._check_padding(content[end : entry.offset])
                end = archive.offset
                if entry.issparse():
                    self._count(entry.size, self._stored)
                if entry.isfile() and (file := archive.extractfile(entry)):
                    yield entry.name, file.read()
            self._check_padding(content[end:])
            if not content.startswith(_TAR_END, end):
                raise EOFError("it is cut off before its end")

    @staticmethod
    def _check_padding(between_entries: bytes) -> None:
        if between_entries.strip(b"\x00"):
            raise tarfile.ReadError("an entry is damaged or cut off")


def _decompressor(head: bytes) -> Callable[[], Any] | None:
    return next((new for magic, new in _DECOMPRESSORS.items() if re.match(magic, head)), None)


def _is_zip(head: bytes) -> bool:
    return head.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def _is_tar(head: bytes) -> bool:
    return head.startswith((b"ustar\x00", b"ustar  \x00"), 257)
