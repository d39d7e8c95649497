"""Opening, locking and reading a run folder."""

import datetime as dt
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from trinity_tf import atomic
from trinity_tf.errors import BusyError, InputError
from trinity_tf.models.exported.signatures import MODEL_NAME
from trinity_tf.runs.records import DayRecord, Release
from trinity_tf.runs.withheld import Withheld, as_they_stand, withheld_before
from trinity_tf.schema import beam_options
from trinity_tf.schema.config import RUN_MARKER, Config, parse_config, without_secrets

FORMAT_VERSION = 3
RELEASE_FILE = "assets.extra/release.json"

Stored = TypeVar("Stored", bound=BaseModel)


class _Marker(BaseModel):
    format_version: int
    config: dict = {}  # The keys that the last run's config set, without secrets.


def read_json(kind: type[Stored], path: Path) -> Stored:
    try:
        return kind.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(f"{path}: damaged ({error.errors()[0]['msg']}); restore it") from error


def digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


class RunFolder:
    """A day is done once its record exists, and a version is serving once its folder does."""

    def __init__(self, root: str | Path) -> None:
        self.root = Path(root).expanduser()
        self.models = self.root / "models" / MODEL_NAME
        self.reports = self.root / "reports"
        self.online_state = self.root / "online" / "state.sqlite"
        self.online_log = self.root / "online" / "log"
        self.exploration = self.root / "online" / "exploration.json"
        self.last_run = self.root / "last-run.json"
        self.schema = self.root / "schema.pbtxt"  # The user's own, if it exists.

    @classmethod
    def open(cls, root: str | Path, *, only_records: bool = False) -> "RunFolder":
        """Migrates an older format, unless the caller reads only day and version records."""
        folder = cls(root)
        if not (folder.root / RUN_MARKER).is_file():
            raise InputError(f"{root}: not a run folder; `trinity run --root {root}` makes one")
        if folder._is_old() and not only_records:
            with folder.locked():
                folder.migrate()
        return folder

    def migrate(self) -> None:
        """Brings the folder to this release's format. The caller holds the lock."""
        if self._is_old():
            from trinity_tf.runs.migrations import migrate  # It needs heavy libraries.

            migrate(self)
            self._write_marker(without_secrets(self._marker().config))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other writers out. The system drops the lock when its holder dies."""
        self.root.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.root / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout as error:
            raise BusyError(f"{self.root}: another command is writing to it; wait") from error
        try:
            for abandoned in self.root.glob(".scratch*"):
                atomic.remove(abandoned)
            yield
        finally:
            lock.release()

    def config(self) -> Config | None:
        """The last run's config, or None for a new folder."""
        exists = (self.root / RUN_MARKER).is_file()
        return parse_config(self._marker().config, str(self.root / RUN_MARKER)) if exists else None

    def set_config(self, config: Config) -> None:
        """Starts a run with `config`, or refuses one that cannot run as it was written."""
        beam_options.resolved(config.scale.beam or [])
        last = self.config()
        if last and last.log.timezone != config.log.timezone and self.days():
            raise InputError(
                f"{self.root}: its days were not cut in {config.log.timezone}; "
                f'set log.timezone = "{last.log.timezone}" or use a new --root'
            )
        given = without_secrets(config.model_dump(mode="json", exclude_unset=True))
        if last is None or given != self._marker().config:
            self._write_marker(given)

    def days(self) -> list[DayRecord]:
        paths = sorted(self.root.glob("days/[0-9]*.json"))
        return as_they_stand([read_json(DayRecord, path) for path in paths], self.root)

    def withheld_before(self, day: dt.date = dt.date.max) -> Withheld:
        """The scenario-days that stood withheld when `day` began; by default, those that do now."""
        return withheld_before(self.days(), day)

    def days_stamp(self) -> list[tuple[int, int]]:
        """Changes whenever a day's record does, and is cheaper than reading them."""
        stats = (path.stat() for path in sorted(self.root.glob("days/[0-9]*.json")))
        return [(stat.st_mtime_ns, stat.st_size) for stat in stats]

    def commit(self, record: DayRecord) -> None:
        atomic.write_text(self.record_path(record.day), record.model_dump_json(indent=2))

    def record_path(self, day: dt.date) -> Path:
        return self.root / "days" / f"{day}.json"

    def releases(self) -> list[Release]:
        """The versions on disk, oldest first."""
        paths = (self.models / str(version) / RELEASE_FILE for version in versions(self.models))
        return [read_json(Release, path) for path in paths]

    def serving(self, before: dt.date | None = None) -> Release | None:
        """The highest version. `before` leaves out what an interrupted run of that day pushed."""
        pushed = [r for r in self.releases() if not before or r.day < before or r.restored_from]
        return pushed[-1] if pushed else None

    def require_serving(self) -> Release:
        release = self.serving()
        if release is None:
            raise InputError(f"{self.root}: no model has been promoted yet; see `trinity status`")
        return release

    def _is_old(self) -> bool:
        return (self.root / RUN_MARKER).is_file() and self._marker().format_version < FORMAT_VERSION

    def _write_marker(self, config: dict) -> None:
        marker = _Marker(format_version=FORMAT_VERSION, config=config)
        atomic.write_text(self.root / RUN_MARKER, marker.model_dump_json(indent=2))

    def _marker(self) -> _Marker:
        marker = read_json(_Marker, self.root / RUN_MARKER)
        if marker.format_version > FORMAT_VERSION:
            raise InputError(
                f"{self.root}: has format {marker.format_version}, and this release reads up to "
                f"{FORMAT_VERSION}; upgrade Trinity"
            )
        return marker


def versions(models: Path) -> list[int]:
    """The integer-named children of `models`, which is all that TF Serving looks at."""
    return sorted(int(child.name) for child in models.glob("[0-9]*") if child.name.isdecimal())
