"""Remaking a finished day's artifact whose files have been changed or deleted."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from trinity_tf import atomic
from trinity_tf.components.artifacts import Events
from trinity_tf.components.base import LINEAGE_FILE, Artifact, Context, Lineage
from trinity_tf.components.integrity import Inspector
from trinity_tf.components.runner import Step, make
from trinity_tf.config import Config
from trinity_tf.errors import InputError
from trinity_tf.store.folder import RunFolder, read_json
from trinity_tf.store.inbox import Inbox


def repair(
    steps: Sequence[Step],
    folder: RunFolder,
    config: Config,
    files: Sequence[Path],
    note: Callable[[str], None],
) -> None:
    """Components are deterministic, so running one again as it first ran gives the same files."""
    history, releases = folder.days(), {release.version: release for release in folder.releases()}
    by_output = {step.output.__name__: step for step in steps if step.component.cached}
    inspector = Inspector(folder.root)
    for position, record in enumerate(history):
        for kind, relative in record.artifacts.items():
            path = folder.root / relative
            if kind not in by_output or inspector.is_whole(relative):
                continue
            step = by_output[kind]
            before = history[position - 1].serving_version if position else None
            context = Context(
                record.day, config, folder, history[:position], releases.get(before or 0), []
            )
            lineage = None
            with suppress(OSError, InputError):
                lineage = read_json(Lineage, path / LINEAGE_FILE)
                parent = next(
                    (r for r in releases.values() if r.model == lineage.parent_model), None
                )
                engines = config.scale.model_dump(include={"beam", "distribute"})  # Today's.
                settings = lineage.config | {"scale": lineage.config["scale"] | engines}
                context = replace(context, config=Config(**settings), deployed=parent)
            inputs: dict[str, Artifact] = {
                name: context.load(needed, record.artifacts[needed.__name__])
                for name, needed in step.inputs.items()
            }
            with atomic.scratch(folder.root) as scratch:
                if step.output is Events:
                    inbox = Inbox(scratch, context.config.log)
                    inbox.receive(files, lambda _: None)
                    context = replace(
                        context, pieces=[p for p in inbox.pieces(files) if p.day <= record.day]
                    )
                make(step, context, inputs, path, _same_as(lineage, path))
            note(f"{relative} was damaged, and has been made again.")
    inspector.save()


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
