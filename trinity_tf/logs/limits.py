"""Bounds that keep a small file from taking all of a machine's memory."""

from trinity_tf.errors import InputError

MAX_JSON_DEPTH = 200

# How many times its stored size a file may take once unpacked. Logs stay far below these.
MAX_EXPANSION = 300
MAX_PARQUET_EXPANSION = 1000

ALWAYS_ALLOWED_BYTES = 128 * 2**20
MAX_BYTES = 32 * 2**30

_ALWAYS_ALLOWED_CELLS = 10_000_000


def allowed_bytes(stored: int, expansion: int = MAX_EXPANSION) -> int:
    return min(max(ALWAYS_ALLOWED_BYTES, stored * expansion), MAX_BYTES)


def check_cells(lines: int, columns: int, characters: int, cells_a_character: int = 2) -> None:
    """A cell takes memory even where the text leaves it out."""
    if lines * columns > max(_ALWAYS_ALLOWED_CELLS, characters * cells_a_character):
        raise InputError(f"has {lines:,} lines of {columns:,} columns, and nearly all are empty")


def check_size(unpacked: int, stored: int, expansion: int = MAX_EXPANSION) -> None:
    if unpacked > MAX_BYTES:
        raise InputError(f"holds more than {MAX_BYTES // 2**30} GiB; split it into smaller files")
    if unpacked > allowed_bytes(stored, expansion):
        raise InputError(
            f"expands to more than {ALWAYS_ALLOWED_BYTES // 2**20} MiB and {expansion:,} times "
            "its size; if it is a log, split it into smaller files"
        )
