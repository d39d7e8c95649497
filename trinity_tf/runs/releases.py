"""Publishing a SavedModel as the next version, and rolling back."""

import datetime as dt
import shutil
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from trinity_tf import atomic
from trinity_tf.errors import InputError
from trinity_tf.runs.folder import RELEASE_FILE, RunFolder, versions
from trinity_tf.runs.mirror import mirror
from trinity_tf.runs.records import Release

# In a model's folder: an export that stands in for versions with the spellings of an older format.
RESPELT_EXPORT = "export"


def publish(folder: RunFolder, write: Callable[[Path], object], **facts: object) -> Release:
    """Has `write` create a SavedModel under a hidden name, then renames it to the next version.

    TF Serving doesn't check that a version is complete, so it must never see one that isn't.
    """
    used = [*versions(folder.models), *(day.serving_version or 0 for day in folder.days())]
    now = dt.datetime.now(dt.UTC)
    release = Release.model_validate(
        facts | {"version": max(used, default=0) + 1, "published": now}
    )
    with atomic.staged(folder.models / str(release.version)) as stage:
        write(stage)
        (stage / RELEASE_FILE).parent.mkdir(parents=True, exist_ok=True)
        (stage / RELEASE_FILE).write_text(release.model_dump_json(indent=2), encoding="utf-8")
    return release


def republish(folder: RunFolder, release: Release) -> Release:
    """Serves the model of `release` under the next version."""
    source = folder.root / release.model / RESPELT_EXPORT
    if not source.exists():
        source = folder.models / str(release.version)
    facts = release.model_dump() | {"restored_from": release.version, "forced": False}
    return publish(folder, lambda stage: shutil.copytree(source, stage), **facts)


def rollback(root: str | Path, to: int | None = None) -> Release:
    """Publishes an earlier model again, under a higher number, and returns the new version.

    By default that is the model which the serving one replaced, so rolling back twice goes two
    models back. The next day's training starts from the restored model.
    """
    folder = RunFolder.open(root)
    with folder.locked():
        serving = folder.require_serving()
        releases = {release.version: release for release in folder.releases()}
        version = serving.parent if to is None else to
        if version is None:
            raise InputError(
                f"version {serving.version} is the first model; there is none before it"
            )
        if version not in releases:
            known = ", ".join(map(str, releases))
            raise InputError(f"{folder.models} has no version {version}; it has {known}")
        if releases[version].model == serving.model:
            raise InputError(f"version {version} is the model that is already serving")
        release = republish(folder, releases[version])
        mirror(folder)
    return release


def rolled_back(releases: list[Release]) -> dict[dt.date, Release]:
    """The days whose model a rollback took out of service, each with that rollback."""
    undone: dict[dt.date, Release] = {}
    for before, release in pairwise(releases):
        if release.restored_from:
            undone[before.day] = release
        undone.pop(release.day, None)
    return undone
