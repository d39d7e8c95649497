"""A progress bar while the pipeline works, and a line for each finished day."""

import datetime as dt
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from trinity_tf.cli.text import day_line, printable
from trinity_tf.pipeline.daily import Listener
from trinity_tf.runs.records import WARNING, DayRecord

_COLOURS = {"promoted": "green", "rejected": "yellow", "blocked": "red", "skipped": "dim"}


class ConsoleListener(Listener):
    def __init__(self, progress: Progress) -> None:
        self._progress, self._task = progress, progress.add_task("starting", total=None)

    def planned(self, days: Sequence[dt.date]) -> None:
        self._progress.reset(self._task, total=len(days) + 1)

    def working(self, what: str) -> None:
        self._progress.update(self._task, description=printable(what))

    def noted(self, message: str) -> None:
        line = Text(printable(message))
        line.highlight_regex(rf"^ *{WARNING}", "bold yellow")
        self._progress.console.print(line, soft_wrap=True)

    def finished(self, record: DayRecord) -> None:
        line = Text(printable(day_line(record)))
        line.highlight_regex(rf"(?<=rows  ){record.outcome}", f"bold {_COLOURS[record.outcome]}")
        self._progress.console.print(line, soft_wrap=True)
        self._progress.advance(self._task)
        for note in record.columns + record.notes:
            self.noted(f"    {note}")


@contextmanager
def console_listener() -> Iterator[Listener]:
    """The bar shows on a terminal only, so a log file gets just the lines."""
    console = Console()
    columns = (
        SpinnerColumn(),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    with Progress(
        *columns,
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stderr=False,
        refresh_per_second=4,
    ) as progress:
        yield ConsoleListener(progress)
