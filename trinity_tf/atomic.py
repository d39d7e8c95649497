"""Writing files and folders so that readers see all of one or none of it."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yields a hidden sibling of `target` to create, then syncs it and renames it into place.

    A file replaces an existing file. A folder needs `target` to be absent. The sibling's name is
    not an integer, so TF Serving ignores it.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    stage = target.with_name(f".{target.name}.partial")
    remove(stage)
    try:
        yield stage
        for path in (*stage.rglob("*"), stage):
            _sync(path)
        stage.replace(target)
        _sync(target.parent)
    finally:
        remove(stage)


@contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    """A new hidden folder in `parent`, open to the same users, which is deleted afterwards."""
    with tempfile.TemporaryDirectory(dir=parent.resolve(), prefix=".scratch") as name:
        shutil.copymode(parent, name)
        yield Path(name)


@contextmanager
def contested(target: Path, within: Path) -> Iterator[Path]:
    """Like `staged`, for a file that a retried task may be writing at the same time.

    A killed writer leaves its part in the folder `within`.
    """
    with scratch(within) as own:
        yield own / target.name
        (own / target.name).replace(target)


def write_text(target: Path, text: str) -> None:
    with staged(target) as stage:
        stage.write_text(text, encoding="utf-8")


def remove(path: Path) -> None:
    """Deletes a file or folder, if it exists."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
