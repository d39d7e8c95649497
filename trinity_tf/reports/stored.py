"""What the pages read from a run folder."""

import datetime as dt
from functools import cached_property
from typing import TypeVar

from trinity_tf.components.base import Artifact
from trinity_tf.errors import InputError
from trinity_tf.evaluation.ab_test import ReadOut
from trinity_tf.pipeline.ab_test import StoredTests
from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.records import DayRecord, Release
from trinity_tf.schema.config import Config

Kind = TypeVar("Kind", bound=Artifact)


class Stored:
    def __init__(self, folder: RunFolder, days: list[DayRecord], releases: list[Release]) -> None:
        self.folder, self.days, self.releases = folder, days, releases
        self.config = folder.config() or Config()

    def artifact(self, kind: type[Kind], record: DayRecord | None) -> Kind | None:
        """None if the day didn't get that far, or has expired."""
        relative = record.artifacts.get(kind.__name__) if record else None
        if relative and (self.folder.root / relative).exists():
            return kind.load(self.folder.root / relative)
        return None

    @cached_property
    def tests(self) -> StoredTests:
        return StoredTests(self.folder, self.config)

    def read_out(self, days: list[dt.date]) -> ReadOut | str:
        """The A/B test on these days, or why it cannot be read."""
        try:
            return self.tests.read(days)
        except InputError as error:
            return f"The A/B test cannot be read: {error}."
