"""Whether an artifact's files are still the ones that were written."""

import hashlib
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from trinity_tf import atomic
from trinity_tf.components.base import LINEAGE_FILE, Lineage
from trinity_tf.errors import InputError
from trinity_tf.runs.folder import digest, read_json

_STAMPS_FILE = ".verified.json"


def is_whole(path: Path) -> bool:
    """Reads every file. A lineage that has no digests is held to its sizes."""
    with suppress(OSError, InputError):
        lineage = read_json(Lineage, path / LINEAGE_FILE)
        sizes = {name: (path / name).stat().st_size for name in lineage.files}
        return sizes == lineage.files and all(
            digest(path / name) == expected for name, expected in lineage.digests.items()
        )
    return False


class _Stamps(BaseModel):
    whole: dict[str, str] = {}  # An artifact's folder → its stamp when it was last found whole.


class Inspector:
    """`is_whole` for a run folder, without reading months of artifacts every day.

    An artifact is read once, and again whenever the file system shows that it has been touched.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._earlier, self._now = _Stamps(), _Stamps()
        with suppress(OSError, InputError):
            self._earlier = read_json(_Stamps, root / _STAMPS_FILE)

    def is_whole(self, relative: str) -> bool:
        path = self._root / relative
        stamp = _stamp(path)
        if stamp != self._earlier.whole.get(relative) and not is_whole(path):
            return False
        self._now.whole[relative] = stamp
        return True

    def save(self) -> None:
        atomic.write_text(self._root / _STAMPS_FILE, self._now.model_dump_json())


def _stamp(path: Path) -> str:
    """Any write moves a file's change time, which, unlike its modification time, cannot be set."""
    stats = {file: file.stat() for file in sorted(path.rglob("*")) if file.is_file()}
    facts = [(file.name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for file, s in stats.items()]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:20]
