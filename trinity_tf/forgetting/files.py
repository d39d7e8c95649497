"""The files that can hold a user, and replacing one so that its artifact stays whole."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from trinity_tf import atomic
from trinity_tf.components.base import LINEAGE_FILE, Lineage
from trinity_tf.runs.folder import digest, read_json


def files_in(places: Sequence[Path], pattern: str) -> list[Path]:
    return sorted(file for place in places for file in place.rglob(pattern) if file.is_file())


@contextmanager
def replaced(file: Path) -> Iterator[Path]:
    """Yields a path to write. Meanwhile the lineage omits the file, so a kill damages nothing."""
    _record(file, is_listed=False)
    with atomic.staged(file) as stage:
        stage.touch()
        shutil.copymode(file, stage)
        yield stage
    _record(file, is_listed=True)


def _record(file: Path, is_listed: bool) -> None:
    path = file.with_name(LINEAGE_FILE)
    if not path.exists():
        return
    lineage = read_json(Lineage, path)
    lineage.files.pop(file.name, None)
    lineage.digests.pop(file.name, None)
    if is_listed:
        lineage.files[file.name] = file.stat().st_size
        lineage.digests[file.name] = digest(file)
    atomic.write_text(path, lineage.model_dump_json(indent=2))
