"""What a file's name and first bytes say about it."""

import re
from pathlib import PurePath
from typing import Literal

from trinity_tf.errors import InputError

Format = Literal["delimited", "jsonl", "parquet"]

HEAD_BYTES = 2**18  # Enough of a file to tell whether it is a log.
PARQUET_MAGIC = b"PAR1"

PACKED_SUFFIXES = {".gz", ".gzip", ".bz2", ".xz", ".zst", ".zstd", ".zip", ".tar", ".tgz"}
_FORMATS: dict[str, Format] = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), "delimited"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
}

# The formats that may hold a log and that we don't read, with their suffixes and first bytes.
_UNSUPPORTED = {
    "ORC": (".orc", rb"ORC[\x00-\x1f]|ORC.\x00"),
    "Avro": (".avro", rb"Obj\x01"),
    "Arrow": (".arrow .arrows .feather", rb"ARROW1\x00"),
    "a spreadsheet": (".xlsx .xlsm .xlsb .xls .ods", None),
    "a Hadoop sequence file": (".seq", rb"SEQ[\x04-\x06]"),
    "TFRecord": (".tfrecord .tfrecords", None),
    "encrypted Parquet": ("", rb"PARE[\x00-\x1f]"),
    "Snappy compression": (".snappy .sz", rb"\xff\x06\x00\x00sNaPpY"),
    "LZ4 compression": (".lz4", rb"\x04\x22\x4d\x18"),
    "LZO compression": (".lzo .lzo_deflate", rb"\x89LZO"),
    "Brotli compression": (".br", None),
    "raw deflate or LZW compression": (".deflate .z", rb"\x1f\x9d"),
    "7-Zip": (".7z", rb"7z\xbc\xaf"),
    "RAR": (".rar", rb"Rar!\x1a"),
}

_UNFINISHED = re.compile(
    r"\.(tmp|temp|part|partial|filepart|crdownload|pending|_copying_|crc)(\.(gz|bz2|xz|zst))?$"
    r"|\.in-?progress(\.|$)"
    r"|\.(csv|tsv|jsonl?|parquet|gz|zst)\.(?=.*[a-f])[0-9a-f]{8}$",  # As `aws s3 cp` names them.
    re.IGNORECASE,
)
_PROSE = re.compile(r"^readme(\.|$)|\.(md|rst|html|ipynb|py|sh|sql|toml|ya?ml)$", re.IGNORECASE)
_BACKUP = re.compile(r"(\.(bak|backup|old|orig|swp)|~)$", re.IGNORECASE)


def named_format(name: str) -> Format | None:
    path = PurePath(name.lower())
    while path.suffix in PACKED_SUFFIXES:
        path = PurePath(path.stem)
    return _FORMATS.get(path.suffix)


def reason_to_pass_over(name: str) -> str | None:
    """Why a file or folder of this name is no part of a log, if it isn't."""
    is_partition = "=" in name
    if name.startswith((".", "~$")) or (name.startswith("_") and not is_partition):
        return "hidden"
    if _UNFINISHED.search(name):
        return "a writer's temporary file"
    if _BACKUP.search(name) and not is_partition:
        return "a backup"
    return None


def is_prose(name: str) -> bool:
    """Whether a file is for people or programs, though it may list the log's columns."""
    return _PROSE.search(name) is not None


def check_supported(name: str, head: bytes) -> None:
    if head.startswith(PARQUET_MAGIC):  # Its name may end in its codec's.
        return
    suffix = PurePath(name).suffix.lower()
    for kind, (suffixes, magic) in _UNSUPPORTED.items():
        if suffix in suffixes.split() or (magic and re.match(magic, head, re.DOTALL)):
            raise unsupported(kind)


def unsupported(kind: str) -> InputError:
    return InputError(
        f"is {kind}, which Trinity doesn't read; export it as Parquet, CSV or JSON Lines, "
        "or start its name with _ if it is no part of the log"
    )
