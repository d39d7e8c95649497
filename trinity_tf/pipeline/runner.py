"""Running a list of components for one day, with caching and lineage."""

import hashlib
import inspect
import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import get_type_hints

from trinity_tf import atomic
from trinity_tf.components.base import (
    ARTIFACT_FILE,
    LINEAGE_FILE,
    Artifact,
    Component,
    Context,
    Lineage,
)
from trinity_tf.diagnostics import logger
from trinity_tf.errors import InputError
from trinity_tf.pipeline.integrity import is_whole
from trinity_tf.runs.folder import digest
from trinity_tf.schema.config import without_secrets


@dataclass(frozen=True)
class Step:
    """A component with the artifact types that its `run` takes and returns."""

    component: Component
    inputs: dict[str, type[Artifact]]
    output: type[Artifact]

    @property
    def name(self) -> str:
        return type(self.component).__name__


def wire(components: Sequence[Component]) -> list[Step]:
    """Checks, before anything runs, that an earlier component makes each input."""
    steps: list[Step] = []
    for component in components:
        name, hints = type(component).__name__, get_type_hints(component.run)
        inputs = {
            key: hints.get(key) for key in list(inspect.signature(component.run).parameters)[2:]
        }
        for key, kind in (inputs | {"its result": hints.get("return")}).items():
            if not (isinstance(kind, type) and issubclass(kind, Artifact)):
                raise InputError(f"{name}.run: annotate {key} with an Artifact type")
            if key in inputs and not any(step.output is kind for step in steps):
                raise InputError(
                    f"{name} needs {kind.__name__}, which no component before it makes"
                )
        steps.append(Step(component, {key: hints[key] for key in inputs}, hints["return"]))
    return steps


def run_steps(
    steps: Sequence[Step], context: Context, announce: Callable[[str], None]
) -> list[Artifact]:
    """Runs until the end, or until a verdict other than `promoted`."""
    made: list[Artifact] = []
    state = _state(context)
    for step in steps:
        announce(step.component.label or step.name)
        latest = {type(artifact): artifact for artifact in made}
        inputs = {key: latest[kind] for key, kind in step.inputs.items()}
        made.append(_run(step, context, inputs, state))
        if made[-1].verdict and made[-1].verdict.outcome != "promoted":
            break
    return made


def _run(step: Step, context: Context, inputs: dict[str, Artifact], state: str) -> Artifact:
    given = [(context.relative(a.path), a.model_dump_json()) for a in inputs.values()]
    key = _key([state, _code(step.component), _settings(step.component), given])
    path = context.folder.root / "artifacts" / str(context.day) / f"{step.name}-{key}"
    if step.component.cached and is_whole(path):
        logger.info("%s %s: reused %s", context.day, step.name, path)
    else:
        logger.debug("%s %s: starting, from %s", context.day, step.name, [p for p, _ in given])
        make(step, context, inputs, path)
    return step.output.load(path)


def make(
    step: Step,
    context: Context,
    inputs: dict[str, Artifact],
    path: Path,
    check: Callable[[Lineage], None] = lambda _: None,
) -> None:
    """Runs the step into a hidden folder, which replaces `path` unless `check` raises."""
    component, started = step.component, time.perf_counter()
    with atomic.staged(path) as out:
        out.mkdir()
        result = component.run(context, out, **inputs)
        if not isinstance(result, step.output):
            raise InputError(f"{step.name}.run must return {step.output.__name__}, not {result!r}")
        (out / ARTIFACT_FILE).write_text(result.model_dump_json(indent=2), encoding="utf-8")
        files = {f.relative_to(out).as_posix(): f for f in sorted(out.rglob("*")) if f.is_file()}
        lineage = Lineage(
            component=f"{type(component).__module__}.{step.name}",
            settings=_settings(component),
            inputs={name: context.relative(artifact.path) for name, artifact in inputs.items()},
            config=without_secrets(context.config.model_dump(mode="json")),
            parent_model=context.deployed.model if context.deployed else None,
            seconds=round(time.perf_counter() - started, 3),
            files={name: file.stat().st_size for name, file in files.items()},
            digests={name: digest(file) for name, file in files.items()},
        )
        check(lineage)
        (out / LINEAGE_FILE).write_text(lineage.model_dump_json(indent=2), encoding="utf-8")
        atomic.remove(path)
    logger.info("%s %s: made %s in %.2f s", context.day, step.name, path, lineage.seconds)


def _settings(component: Component) -> dict[str, str]:
    return {name: repr(value) for name, value in vars(component).items()}


def _state(context: Context) -> str:
    """Everything outside its inputs that a component can see."""
    schema = context.folder.schema
    return _key(
        [
            without_secrets(context.config.model_dump(mode="json")),
            [record.model_dump_json() for record in context.history],
            context.deployed and context.deployed.model,
            [(p.day, p.source.path, p.source.stamp, p.listed) for p in context.pieces],
            schema.exists() and schema.read_bytes(),
            *context.tables.stamps(),
        ]
    )


def _code(component: Component) -> str:
    with suppress(OSError, TypeError):  # A class typed at a prompt has no source.
        return inspect.getsource(type(component))
    return type(component).__qualname__


def _key(parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:12]
