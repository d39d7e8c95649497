"""Telling what rows of an earlier day are: repeats, late ones, or a correction of withheld ones."""

import datetime as dt
from pathlib import Path

import polars as pl

from trinity_tf import atomic
from trinity_tf.components.artifacts import Events
from trinity_tf.components.base import Context
from trinity_tf.components.support.history import stored_events
from trinity_tf.logs.reader import FAULT, concat
from trinity_tf.logs.repeats import without_repeats
from trinity_tf.logs.writer import scan_file
from trinity_tf.runs.events import GUEST_KEY, is_among, readable, unmatched, without
from trinity_tf.runs.inbox import DAY, Inbox
from trinity_tf.runs.records import ScenarioDay
from trinity_tf.runs.tables import DayTables
from trinity_tf.runs.withheld import in_order

_EXPORTED_AGAIN = 0.25  # Of a day's stored rows. With fewer left, its files were just deleted.


def late_rows(
    rows: pl.DataFrame, context: Context, tables: DayTables
) -> tuple[pl.DataFrame, list[ScenarioDay]]:
    """The rows that aren't stored yet, and all those of each scenario-day that is corrected."""
    stored = stored_events(context.past(Events), rows[DAY].unique())
    withheld = context.withheld
    parts, replaced = [rows.clear()], []
    for (day,), arrived in rows.partition_by(DAY, as_dict=True).items():
        old = stored.filter(pl.col(DAY) == day)
        new = unmatched(arrived, old)
        whole = ScenarioDay(day)
        suspects = [whole] if whole in withheld else in_order(o for o in withheld if o.day == day)
        in_the_log = None
        if suspects and _matched(old, arrived):
            found = _in_the_log(day, arrived, context)
            in_the_log = found if _matched(old, found) >= _EXPORTED_AGAIN * old.height else None
        if suspects and tables.all:  # To compare with the stored rows, which have been joined.
            arrived, _ = tables.join(without_repeats(arrived, context.config.log.outcomes))
        for suspect in suspects:
            is_own = is_among([suspect])
            corrected = _corrected(
                old.filter(is_own),
                arrived.filter(is_own),
                None if in_the_log is None else in_the_log.filter(is_own),
            )
            if corrected is not None:
                replaced.append(suspect)
                new = concat([without(new, [suspect]), corrected])
        parts.append(new)
    return concat(parts), in_order(replaced)


def _corrected(
    old: pl.DataFrame, arrived: pl.DataFrame, in_the_log: pl.DataFrame | None
) -> pl.DataFrame | None:
    """The rows to put in place of the `old` ones, or None if what has arrived corrects nothing."""
    sound = old.filter(pl.col(FAULT).is_null())
    if in_the_log is not None and _not_among(sound, in_the_log).height:
        return in_the_log  # Exported again with rows taken out, such as those of bots.
    if _is_correction(arrived, old):
        return concat([arrived, _not_among(sound, arrived)])
    return None


def _in_the_log(day: dt.date, arrived: pl.DataFrame, context: Context) -> pl.DataFrame:
    """All of a day's rows: those that have arrived, and those of its files that are unchanged."""
    batches = context.past(Events).values()
    sources = {Path(path) for batch in batches if day in batch.days for path in batch.sources}
    sources -= {piece.source.path for piece in context.pieces if piece.day == day}
    unchanged = [file for file in context.files if file.resolve() in sources]
    with atomic.scratch(context.folder.root) as scratch:
        inbox = Inbox(context.folder.root, context.config.log, scratch)
        inbox.receive(unchanged, lambda _: None)
        pieces = (piece for piece in inbox.pieces(unchanged) if piece.day == day)
        others = concat([arrived.clear(), *(scan_file(piece.file).collect() for piece in pieces)])
    return without_repeats(concat([arrived, others]), context.config.log.outcomes)


def _matched(old: pl.DataFrame, arrived: pl.DataFrame) -> int:
    return old.height - _not_among(old, arrived).height


def _not_among(old: pl.DataFrame, arrived: pl.DataFrame) -> pl.DataFrame:
    """The `old` rows that have not come again. A guest's may have come with its user."""
    left, new = unmatched(old, arrived), unmatched(arrived, old)
    is_guest = pl.col("user_id").is_null()
    return concat([left.filter(~is_guest), unmatched(left.filter(is_guest), new, GUEST_KEY)])


def _is_correction(arrived: pl.DataFrame, old: pl.DataFrame) -> bool:
    """Whether stored rows have come again with other values, or sound ones for the faulty."""
    matched, faults = _matched(old, arrived), old[FAULT].count()
    if faults and not arrived[FAULT].count():
        unreadable = old.height - readable(old).height  # These can match nothing.
        if matched > old.height / 2 or arrived.height - matched >= unreadable == faults:
            return True
    names = [name for name in arrived.columns if name != FAULT]
    identical = arrived.height - unmatched(arrived, concat([arrived.clear(), old]), names).height
    return identical < matched
