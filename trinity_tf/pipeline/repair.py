"""Remaking a finished day's artifact whose files have been changed or deleted, or lack a count."""

import datetime as dt
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from trinity_tf import atomic
from trinity_tf.components.artifacts import Events, Examples, Split
from trinity_tf.components.base import LINEAGE_FILE, Artifact, Context, Lineage
from trinity_tf.errors import InputError
from trinity_tf.pipeline.integrity import Inspector
from trinity_tf.pipeline.runner import Step, make
from trinity_tf.runs.folder import RunFolder, read_json
from trinity_tf.runs.forgotten import Forgotten
from trinity_tf.runs.inbox import Inbox
from trinity_tf.runs.records import DayRecord
from trinity_tf.runs.tables import RunTables
from trinity_tf.schema.config import Config
from trinity_tf.schema.features import COUNTS


def repair(
    steps: Sequence[Step],
    folder: RunFolder,
    config: Config,
    files: Sequence[Path],
    note: Callable[[str], None],
) -> None:
    """Components are deterministic, so running one again as it first ran gives the same files.

    Examples that training may still read are also counted again if they lack a declared count.
    """
    history = folder.days()
    by_output = {step.output.__name__: step for step in steps if step.component.cached}
    inspector = Inspector(folder.root)
    in_use_from = _first_day_in_use(folder, history)
    for position, record in enumerate(history):
        for kind, relative in record.artifacts.items():
            if kind not in by_output:
                continue
            step, path = by_output[kind], folder.root / relative
            is_recount = (
                step.output is Examples and record.day >= in_use_from and _is_stale(path, config)
            )
            if is_recount or not inspector.is_whole(relative):
                _remake(step, path, folder, history[: position + 1], config, files, is_recount)
                why = "lacked some of today's counts" if is_recount else "was damaged"
                note(f"{relative} {why}, and has been made again.")
    inspector.save()


def _first_day_in_use(folder: RunFolder, history: list[DayRecord]) -> dt.date:
    """Training reads the days that the last split named, and any that came after them."""
    for record in reversed(history):
        if "Split" in record.artifacts:
            with suppress(OSError, InputError):
                return Split.load(folder.root / record.artifacts["Split"]).first_day or record.day
    return dt.date.min


def _is_stale(path: Path, config: Config) -> bool:
    with suppress(OSError, InputError):
        examples = Examples.load(path)
        wanted = examples.features.adding(COUNTS, config.features.windows)
        return examples.outdated or wanted != examples.features
    return False


def _remake(
    step: Step,
    path: Path,
    folder: RunFolder,
    history: list[DayRecord],
    config: Config,
    files: Sequence[Path],
    is_recount: bool,
) -> None:
    """For the last day of `history`, with that day's config and deployed model."""
    *earlier, record = history
    releases = folder.releases()
    version = earlier[-1].serving_version if earlier else None
    deployed = next((release for release in releases if release.version == version), None)
    lineage = None
    with suppress(OSError, InputError):
        lineage = read_json(Lineage, path / LINEAGE_FILE)
        deployed = next((r for r in releases if r.model == lineage.parent_model), None)
        todays_engines = config.scale.model_dump(include={"beam", "distribute"})
        settings = lineage.config | {"scale": lineage.config["scale"] | todays_engines}
        if is_recount:
            settings["features"] = config.features
        then, now = settings["log"].get("tables", {}), config.log.tables.model_dump()
        moved = {name: now[name] or place for name, place in then.items() if place}
        config = Config(**settings | {"log": settings["log"] | {"tables": moved}})

    context = Context(record.day, config, folder, earlier, deployed, [], files)
    inputs: dict[str, Artifact] = {
        name: context.load(needed, record.artifacts[needed.__name__])
        for name, needed in step.inputs.items()
    }
    with atomic.scratch(folder.root) as scratch:
        if step.output is Events:
            inbox = Inbox(folder.root, config.log, scratch)
            inbox.receive(files, lambda _: None)
            context = replace(
                context,
                pieces=[piece for piece in inbox.pieces(files) if piece.day <= record.day],
                tables=RunTables.open(folder.root, config.log),
            )
        # Earlier releases counted withheld events, and kept no requests, so their examples differ.
        may_differ = is_recount or (step.output is Examples and not _has_requests(path))
        may_differ |= bool(Forgotten(folder.root))  # It was first made with their rows.
        make(step, context, inputs, path, _same_as(None if may_differ else lineage, path))


def _has_requests(path: Path) -> bool:
    with suppress(OSError, InputError):
        return Examples.load(path).has_requests
    return True


def _same_as(lineage: Lineage | None, path: Path) -> Callable[[Lineage], None]:
    def check(remade: Lineage) -> None:
        if lineage is None:
            return
        if lineage.digests:
            is_same = _of_data(remade.digests) == _of_data(lineage.digests)
        else:
            is_same = _of_data(remade.files) == _of_data(lineage.files)
        if not is_same:
            raise InputError(
                f"{path}: is damaged, and its inputs have changed since, so it cannot be made "
                "again; restore it from a backup, or run the log into a new folder"
            )

    return check


def _of_data(by_file: Mapping[str, object]) -> dict[str, object]:
    """Rows and weights come out the same each time. Curves hold the time, and sketches vary."""
    return {name: fact for name, fact in by_file.items() if name.endswith((".parquet", ".npz"))}
