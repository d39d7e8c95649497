"""Joining `[log.tables]` to a log, or to one part of it after another."""

from collections.abc import Callable
from functools import cached_property

import polars as pl

from trinity_tf.logs.attribute_tables import attribute_tables
from trinity_tf.logs.discovery import find_table_files
from trinity_tf.logs.outcome_tables import (
    OutcomeFile,
    Outcomes,
    describe_ignored,
    describe_orphans,
    has_clicks,
    read_outcomes,
)
from trinity_tf.logs.repeats import with_later_outcomes
from trinity_tf.schema.log_config import LogConfig


class Joins:
    def __init__(self, config: LogConfig, log_has_clicks: bool = False) -> None:
        """`log_has_clicks` says so of a log whose rows are given here without their labels."""
        self._config = config
        self.log_has_clicks = log_has_clicks
        self._tables = attribute_tables(config)

    def expect(self, log: pl.LazyFrame) -> None:
        """Lets one reading of each table serve all the parts of `log`."""
        for table in self._tables:
            table.expect(log.select(table.key).unique().collect(engine="streaming").to_series())

    def apply(self, log: pl.DataFrame, note: Callable[[str], None]) -> pl.DataFrame:
        """`log` has no repeats. Without event ids, as when predicting, it gains no outcomes."""
        self.log_has_clicks |= has_clicks(log)
        for table in self._tables:
            log, matches = table.join(log)
            note(matches)
        if not self._config.tables.outcomes or "event_id" not in log.columns:
            return log
        outcomes = self._outcomes()
        ids = outcomes.rows.select("event_id").collect().to_series()
        log, matches = outcomes.join(log)
        matched = ids.is_in(log["event_id"].implode()).sum()
        orphans = describe_orphans(len(ids) - int(matched), len(ids))
        for line in (*describe_ignored(self._files), matches, orphans):
            note(line)
        return log

    def amend(self, stored: pl.DataFrame) -> pl.DataFrame:
        """Earlier rows of the same log, with the outcomes that have come since they were stored."""
        if not self._config.tables.outcomes:
            return stored
        outcomes = self._outcomes()
        later = outcomes.for_events(stored["event_id"])
        return with_later_outcomes(stored, later, outcomes.reactions)

    def _outcomes(self) -> Outcomes:
        rows = pl.concat(file.rows for file in self._files)
        return Outcomes.of(rows.lazy(), self._config, self.log_has_clicks)

    @cached_property
    def _files(self) -> list[OutcomeFile]:
        files = find_table_files("outcomes", self._config)
        return [read_outcomes(file, self._config) for file in files]
