"""Bounding the run folder's size."""

import datetime as dt

from trinity_tf import atomic
from trinity_tf.diagnostics import logger
from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.records import Release
from trinity_tf.schema.config import RetentionConfig


def prune(folder: RunFolder, config: RetentionConfig, in_use_from: dt.date) -> None:
    """Deletes old versions, and the artifacts of old days that training no longer reads.

    Every day keeps its record. A version that is kept keeps its model, so it can be rolled back to.
    """
    releases, days = folder.releases(), folder.days()
    kept = _rollback_targets(releases, config.versions)
    for release in releases:
        if release not in kept:
            hidden = folder.models / ".expired"  # So that no half-deleted version is ever visible.
            atomic.remove(hidden)
            atomic.remove((folder.models / str(release.version)).rename(hidden))
            logger.info("Version %d has expired", release.version)
    models = {folder.root / release.model for release in kept}
    cut = min(days[-1].day - dt.timedelta(config.days), in_use_from)
    for record in (record for record in days if record.day < cut):
        if record.artifacts:
            folder.commit(record.model_copy(update={"artifacts": {}, "expired": True}))
            logger.info("The artifacts of %s have expired", record.day)
        for path in {*folder.root.glob(f"artifacts/{record.day}/*")} - models:
            atomic.remove(path)


def _rollback_targets(releases: list[Release], count: int) -> list[Release]:
    """The newest versions, and those that repeated rollbacks would reach."""
    by_version, line = {release.version: release for release in releases}, releases[-1:]
    while line and len(line) < count and line[-1].parent in by_version:
        line.append(by_version[line[-1].parent or 0])
    return releases[-count:] + line
