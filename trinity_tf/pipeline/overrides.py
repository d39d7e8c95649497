"""A person overruling the pipeline. Each override is recorded on its day."""

import datetime as dt
from pathlib import Path

import polars as pl

from trinity_tf.components.artifacts import Evaluation, Examples
from trinity_tf.components.support.history import all_events, stored_events
from trinity_tf.errors import InputError
from trinity_tf.logs.reader import FAULT
from trinity_tf.pipeline.daily import as_date
from trinity_tf.runs.events import is_among
from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.mirror import mirror
from trinity_tf.runs.records import DayOutcome, DayRecord, Release
from trinity_tf.runs.releases import publish


def accept(root: str | Path, day: dt.date | str) -> int:
    """Trusts what is withheld of a day: in the counts now, and in training from the next day on.

    Returns the number of sound rows that this covers.
    """
    folder, wanted = RunFolder.open(root), as_date(day, "the day")
    with folder.locked():
        records = {record.day: record for record in folder.days()}
        record = records.get(wanted)
        withheld = [one for one in folder.withheld_before() if one.day == wanted]
        is_repeat = record is not None and record.accepted and not withheld
        if is_repeat:
            withheld = [one for r in records.values() for one in r.kept_out if one.day == wanted]
        if not withheld:
            was = f"was {record.outcome}" if record else "has not been processed"
            raise InputError(f"{wanted} {was}, and nothing of it is withheld")
        stored = stored_events(all_events(folder), [wanted])
        rows = stored.filter(is_among(withheld) & pl.col(FAULT).is_null()).height
        if not rows:
            raise InputError(f"{wanted} has no sound rows; correct its file, and run again")
        if is_repeat:
            return rows
        if record:
            records[wanted] = _noted(record, "Accepted").model_copy(update={"accepted": True})
            folder.commit(records[wanted])
        # The last day keeps the time of it, so that the days between can be counted as they were.
        last = records[max(records)]
        folder.commit(last.model_copy(update={"accepted_days": [*last.accepted_days, wanted]}))
    return rows


def promote(root: str | Path, day: dt.date | str) -> Release:
    """Pushes the candidate that lost on `day`. The export is checked as for any push."""
    folder = RunFolder.open(root)
    with folder.locked():
        record = _find(folder, day, "rejected")
        judged = record.artifacts.get("Evaluation")
        if not judged or not Evaluation.load(folder.root / judged).scenarios:
            raise InputError(f"{record.day} left no candidate that works, or it has expired")
        model, serving = record.artifacts["Model"], folder.serving()
        if serving and serving.model == model:
            raise InputError(f"{record.day}'s candidate is already serving")
        from trinity_tf.components.pusher import export_checked
        from trinity_tf.models.loading import load_ranker

        examples = Examples.load(folder.root / record.artifacts["Examples"])
        release = publish(
            folder,
            lambda stage: export_checked(load_ranker(folder.root / model), examples, stage),
            day=record.day,
            model=model,
            parent=serving and serving.version,
            forced=True,
        )
        folder.commit(_noted(record, f"Promoted as version {release.version}"))
        mirror(folder)
    return release


def _find(folder: RunFolder, day: dt.date | str, outcome: DayOutcome) -> DayRecord:
    wanted = as_date(day, "the day")
    record = next((record for record in folder.days() if record.day == wanted), None)
    if record is None or record.outcome != outcome:
        was = f"was {record.outcome}" if record else "has not been processed"
        raise InputError(f"{wanted} {was}, and this is for a day that was {outcome}")
    return record


def _noted(record: DayRecord, what: str) -> DayRecord:
    note = f"{what} by hand on {dt.datetime.now(dt.UTC):%Y-%m-%d %H:%M} UTC."
    return record.model_copy(update={"notes": [*record.notes, note]})
