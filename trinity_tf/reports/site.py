"""The report site of a run folder: which of its pages are out of date."""

import datetime as dt
from itertools import pairwise
from pathlib import Path

from trinity_tf import atomic
from trinity_tf.reports.pages import run_folder_of
from trinity_tf.runs.folder import RELEASE_FILE, RunFolder
from trinity_tf.runs.records import DayRecord, Release
from trinity_tf.runs.releases import rolled_back

_EDITION = ".edition-3"  # A site without this file is an earlier release's, and is written anew.


def refresh_site(folder: RunFolder, *, rebuild: bool = False) -> Path:
    """Writes the pages that are missing or out of date, or all of them. Returns the overview."""
    days, releases, index = folder.days(), folder.releases(), folder.reports / "index.html"
    rebuild = rebuild or not (folder.reports / _EDITION).exists()
    pages = {record.day: folder.reports / "days" / f"{record.day}.html" for record in days}
    sources = _sources(folder, days, releases)
    due = [day for day, page in pages.items() if rebuild or _older(page, *sources[day])]
    shown = [
        folder.models,
        folder.exploration,
        folder.last_run,
        *folder.reports.glob("*/index.html"),
    ]
    if not (rebuild or due or _older(index, folder.reports / "days", *shown)):
        return index

    # Imported here, so that a run with nothing to do ends at once.
    from trinity_tf.reports.day_page import write_day_page
    from trinity_tf.reports.overview_page import write_overview
    from trinity_tf.reports.stored import Stored

    stored = Stored(folder, days, releases)
    for position, record in enumerate(days):
        if record.day in due:
            write_day_page(stored, position, pages[record.day])
    write_overview(stored, index)
    if rebuild:
        for mark in folder.reports.glob(".edition-*"):
            mark.unlink()
        atomic.write_text(folder.reports / _EDITION, "")
    return index


def link_from_site(out: Path) -> None:
    """If `out` is in a run folder's site, the overview gains its link."""
    if root := run_folder_of(out):
        refresh_site(RunFolder.open(root))


def _sources(
    folder: RunFolder, days: list[DayRecord], releases: list[Release]
) -> dict[dt.date, list[Path]]:
    """For each day, the files that change what its page says."""
    sources = {record.day: [folder.record_path(record.day)] for record in days}
    for before, record in pairwise(days):
        changed = {one.day for one in record.kept_out + record.let_in} | {*record.accepted_days}
        for day in (changed | {before.day}) & sources.keys():
            sources[day].append(folder.record_path(record.day))
    for day, rollback in rolled_back(releases).items():
        if day in sources:
            sources[day].append(folder.models / str(rollback.version) / RELEASE_FILE)
    return sources


def _older(page: Path, *sources: Path) -> bool:
    changed = (source.stat().st_mtime_ns for source in sources if source.exists())
    return not page.exists() or page.stat().st_mtime_ns < max(changed, default=0)
