"""The daily pipeline: every day of a log that a run folder has not yet processed."""

import datetime as dt
import zoneinfo
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

from trinity_tf.components.artifacts import (
    Split,
)
from trinity_tf.components.base import Component, Context
from trinity_tf.diagnostics import logger
from trinity_tf.errors import InputError
from trinity_tf.logs.discovery import Listing, describe_passed_over, find_files, no_rows
from trinity_tf.logs.reader import describe_reading
from trinity_tf.pipeline.day_record import record_of
from trinity_tf.pipeline.repair import repair
from trinity_tf.pipeline.runner import run_steps, wire
from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.inbox import Inbox, Piece
from trinity_tf.runs.last_run import failure_noted, note_progress, note_success
from trinity_tf.runs.mirror import mirror
from trinity_tf.runs.records import DayRecord
from trinity_tf.runs.retention import prune
from trinity_tf.runs.strays import hold_strays
from trinity_tf.runs.tables import RunTables, column_of
from trinity_tf.schema.config import Config, load_config
from trinity_tf.schema.log_config import LogConfig

_MAX_GAP_DAYS = 31  # Empty days are recorded, unless a stray timestamp opens a gap of years.


class Listener:
    """Hears how a run is going. This one stays silent; the CLI's prints."""

    def planned(self, days: Sequence[dt.date]) -> None: ...

    def working(self, what: str) -> None: ...

    def noted(self, message: str) -> None: ...

    def finished(self, record: DayRecord) -> None: ...


def standard_components() -> list[Component]:
    # Imported here, so that a run with nothing to do doesn't wait for TensorFlow.
    from trinity_tf.components.comparer import Comparer
    from trinity_tf.components.evaluator import Evaluator
    from trinity_tf.components.example_gen import ExampleGen
    from trinity_tf.components.explainer import Explainer
    from trinity_tf.components.ingest import Ingest
    from trinity_tf.components.monitor import Monitor
    from trinity_tf.components.pusher import Pusher
    from trinity_tf.components.schema_gen import SchemaGen
    from trinity_tf.components.splitter import Splitter
    from trinity_tf.components.statistics_gen import StatisticsGen
    from trinity_tf.components.trainer import Trainer
    from trinity_tf.components.validator import ExampleValidator

    examples = [Ingest(), ExampleGen(), Monitor(), Comparer()]
    checks = [StatisticsGen(), SchemaGen(), ExampleValidator()]
    return [*examples, *checks, Splitter(), Trainer(), Explainer(), Evaluator(), Pusher()]


class DailyPipeline:
    """Turns the log at `data` into models under `root`. `trinity_tf.Pipeline` adds the reports."""

    def __init__(
        self,
        data: str | Path,
        root: str | Path,
        config: Config | str | Path | None = None,
    ) -> None:
        self.data, self.folder = data, RunFolder(root)
        self.config = load_config(config, data, self.folder.config())
        if Path(data).expanduser().resolve() == self.folder.root.resolve():
            raise InputError(f"{root}: is the log's own folder; give the run another")
        if "[" in str(root):
            raise InputError(f"{root}: TensorFlow cannot load a model from a path that holds a [")

    @cached_property
    def components(self) -> list[Component]:
        return standard_components()

    def insert(self, component: Component, *, before: type[Component]) -> Self:
        self.components.insert(self._position(before), component)
        return self

    def replace(self, old: type[Component], component: Component) -> Self:
        self.components[self._position(old)] = component
        return self

    def run(
        self, until: dt.date | str | None = None, listener: Listener | None = None
    ) -> list[DayRecord]:
        """Processes every complete day not yet done, and returns their records.

        With `until`, the days up to and including it are taken as complete, and no later one runs.
        """
        listener = listener or Listener()
        if not self.config.scale.distribute:
            return self._run(until, listener)
        from trinity_tf.engines import distribute

        listener.working("waiting for the machines in TF_CONFIG")
        if not self.is_worker:
            with distribute.led():
                return self._run(until, listener)
        listener.working("training for the chief")
        distribute.follow(self.folder.root)
        listener.noted("The chief has finished.")
        return []

    @property
    def is_worker(self) -> bool:
        """Whether `TF_CONFIG` makes this process one that only helps a chief to train."""
        if not self.config.scale.distribute:
            return False
        from trinity_tf.engines import distribute

        return not distribute.is_chief()

    def _run(self, until: dt.date | str | None, listener: Listener) -> list[DayRecord]:
        folder, given = self.folder, as_date(until, "until") if until else None
        with failure_noted(folder):
            listing = find_files(self.data, self.config.log)
        with folder.locked():
            with failure_noted(folder):
                folder.migrate()
                folder.set_config(self.config)
            try:
                with failure_noted(folder):
                    records = self._process(listing, given, listener)
                note_success(folder)
                return records
            finally:
                if folder.days():
                    self._after_the_days(listener)

    def _process(
        self, listing: Listing, until: dt.date | None, listener: Listener
    ) -> list[DayRecord]:
        folder, last = self.folder, until or last_complete_day(self.config.log)
        mirror(folder)
        history = folder.days()
        tables = RunTables.open(folder.root, self.config.log)
        pieces, done = self._receive(listing, listener, is_first=not history), len(history)
        _receive_outcomes(tables, pieces, history, listener)
        new = [piece for piece in pieces if not history or piece.day > history[-1].day]
        unlabelled = [] if until else tables.days_without_outcomes(new, last)
        complete = [p for p in pieces if p.day <= last and p.day not in unlabelled]
        strays = hold_strays(complete, history, insisted_on=until)
        days = _days_to_do([p.day for p in complete if p.day not in strays], history)
        listener.planned(days)
        tables.expect(complete if days else [])
        if days:
            from trinity_tf.engines.distribute import describe_devices

            listener.noted(f"Training uses {describe_devices(self.config.scale.distribute)}.")
        if days and history:
            repair(wire(self.components), folder, self.config, listing.files, listener.noted)
        for day in days:
            has_rows = any(piece.day == day for piece in pieces)
            due = [piece for piece in pieces if has_rows and piece.day <= day]
            record = self._run_day(day, due, history, listing, tables, listener)
            folder.commit(record)
            note_progress(folder)
            for piece in due:
                pieces.remove(piece)
                piece.remove()
            logger.info("%s is %s: %s", day, record.outcome, record.reason)
            listener.finished(record)
            mirror(folder)
            self._prune(record)
            history = folder.days()  # The day may have released earlier ones.

        if pieces and history and pieces[0].day <= history[-1].day:
            listener.noted("Any new rows of days already processed will join the next day.")
        _say_what_waits(strays, unlabelled, listener)
        if pieces and not until and pieces[-1].day > last:
            listener.noted(f"Rows after {last} wait until their day is complete.")
        return history[done:]

    def _after_the_days(self, listener: Listener) -> None:
        """For a subclass. It runs under the folder's lock, even if a day has failed."""

    def _receive(self, listing: Listing, listener: Listener, is_first: bool) -> list[Piece]:
        inbox, files = Inbox(self.folder.root, self.config.log), listing.files
        received = inbox.receive(files, lambda path: listener.working(f"reading {path.name}"))
        inbox.discard(files, received, listing.is_superseded)
        pieces = inbox.pieces(files)
        passed_over = dict(listing.passed_over)
        for source in received:
            passed_over |= source.passed_over
        if is_first and not pieces:
            raise no_rows(self.data, passed_over)
        # A log with no sound row at all needs a config, not every one of its days blocked.
        if is_first and all(piece.source.fault_throughout for piece in pieces):
            raise InputError(pieces[0].source.fault_throughout)
        tables = sum(len(source.digests) for source in received)
        rows = sum(source.rows for source in received)
        report = describe_reading(tables, rows, passed_over)
        for line in report if received else describe_passed_over(passed_over):
            listener.noted(line)
        if ignored := dict.fromkeys(name for source in received for name in source.ignored_columns):
            listener.noted(f"Ignored columns: {', '.join(ignored)}.")
        return pieces

    def _run_day(
        self,
        day: dt.date,
        pieces: list[Piece],
        history: list[DayRecord],
        listing: Listing,
        tables: RunTables,
        listener: Listener,
    ) -> DayRecord:
        deployed = self.folder.serving(before=day)
        context = Context(
            day, self.config, self.folder, list(history), deployed, pieces, listing.files, tables
        )
        listener.working(f"{day}")
        steps = wire(self.components) if pieces else []
        return record_of(
            context, run_steps(steps, context, lambda s: listener.working(f"{day} {s}"))
        )

    def _prune(self, last: DayRecord) -> None:
        """Only after a day that says which earlier days training still reads."""
        if "Split" in last.artifacts:
            split = Split.load(self.folder.root / last.artifacts["Split"])
            prune(self.folder, self.config.retention, split.first_day or last.day)

    def _position(self, kind: type[Component]) -> int:
        for position, component in enumerate(self.components):
            if isinstance(component, kind):
                return position
        raise InputError(f"the pipeline has no {kind.__name__}")


def as_date(given: dt.date | str, name: str) -> dt.date:
    try:
        return dt.date.fromisoformat(given if isinstance(given, str) else given.isoformat()[:10])
    except ValueError as error:
        raise InputError(f"{name} must be a date such as 2022-05-01, not {given!r}") from error


def last_complete_day(config: LogConfig) -> dt.date:
    settled = dt.datetime.now(dt.UTC) - dt.timedelta(hours=config.grace_hours)
    return settled.astimezone(zoneinfo.ZoneInfo(config.timezone)).date() - dt.timedelta(1)


def _say_what_waits(
    strays: Mapping[dt.date, int], unlabelled: Sequence[dt.date], listener: Listener
) -> None:
    if strays:
        listener.noted(
            f"Rows dated {min(strays)}{' and later' if len(strays) > 1 else ''} look misdated "
            f"({sum(strays.values()):,} in all), and wait until the log reaches them. "
            f"If they are right, run with --until {max(strays)}."
        )
    if unlabelled:
        listener.noted(
            f"The outcomes table has nothing for the rows from {unlabelled[0]} on, so they "
            f"wait for it. If they had no clicks, run with --until {unlabelled[-1]}."
        )


def _receive_outcomes(
    tables: RunTables, pieces: list[Piece], history: list[DayRecord], listener: Listener
) -> None:
    if tables.outcomes is None:
        return
    notes = tables.outcomes.receive(
        last_day=history[-1].day if history else None,
        waiting=column_of(pieces, "event_id"),
        announce=lambda path: listener.working(f"reading {path.name}"),
    )
    for note in notes:
        listener.noted(note)


def _days_to_do(with_rows: list[dt.date], history: list[DayRecord]) -> list[dt.date]:
    days: list[dt.date] = []
    previous = history[-1].day if history else None
    for day in sorted(set(with_rows)):
        if previous is None or day > previous:
            gap = (day - previous).days if previous else 1
            days += [
                day - dt.timedelta(n) for n in reversed(range(gap if gap <= _MAX_GAP_DAYS else 1))
            ]
            previous = day
    return days
