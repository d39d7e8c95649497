"""A person overruling the pipeline. Each override is recorded on its day."""

import datetime as dt
from pathlib import Path

from trinity_tf.components.artifacts import Evaluation, Examples
from trinity_tf.errors import InputError
from trinity_tf.pipeline.daily import as_date
from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.mirror import mirror
from trinity_tf.runs.records import DayOutcome, DayRecord, Release
from trinity_tf.runs.releases import publish


def accept(root: str | Path, day: dt.date | str) -> int:
    """Trusts a blocked day's labels from the next training on. Returns its number of sound rows."""
    folder = RunFolder.open(root)
    with folder.locked():
        record = _find(folder, day, "blocked")
        stored = record.artifacts.get("Examples")
        rows = sum(Examples.load(folder.root / stored).rows.values()) if stored else 0
        if not rows:
            raise InputError(f"{record.day} has no sound rows; correct its file, and run again")
        if not record.accepted:
            folder.commit(_noted(record, "Accepted").model_copy(update={"accepted": True}))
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
