"""Bringing a run folder of format 1 or 2 up to format 3.

Format 2 has one spelling for each value, stores the declared features, keeps bin edges in the
values' own units, and names weights by another path. Format 3 has one spelling for lists too.
Every step leaves alone what is up to date, so both formats take the same steps, and a migration
that was interrupted is finished by the next command. Served versions are never rewritten.
"""

import json
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from trinity_tf import atomic
from trinity_tf.logs.values import as_attribute_text, as_text
from trinity_tf.logs.writer import scan_file
from trinity_tf.runs.folder import RunFolder, digest
from trinity_tf.runs.releases import RESPELT_EXPORT, republish
from trinity_tf.schema.columns import is_attribute
from trinity_tf.schema.config import without_secrets
from trinity_tf.schema.features import CORE, Count, Features, cross
from trinity_tf.schema.spelling import spell, spell_attribute

Json = dict[str, Any]

_STARTED = ".migrating"
_FORMAT_1_COUNTS = (*CORE, Count(key=("user_id", "item_id"), prefix="pair_"))
_WEIGHT_NAMES = [
    (r"^counts/bins/", "embeddings/counts/"),
    (r"^(user/|item/|scenario$|card$)", r"embeddings/\1"),
    (r"^(click|duration)/", r"towers/\1/"),
    (r"^experts/(expert|gate)(\d)", r"experts/\1s\2"),
    (r"^(extractor|backbone|profile|experts|gate)/", r"network/\1/"),
    (r"(senet/squeeze\d)/kernel", r"\1"),
    (r"senet/by_scenario", "senet/excite0"),
    (r"senet/by_card", "senet/excite1"),
]


def migrate(folder: RunFolder) -> None:
    """The caller holds the lock, and records the new format afterwards."""
    for piece in folder.root.glob("inbox/[!.]*/*.parquet"):
        _respell_events(piece)
    for lineage_file in sorted(folder.root.glob("artifacts/*/[!.]*/lineage.json")):
        artifact = lineage_file.parent
        lineage = _read(lineage_file)
        # One that is damaged is left for repair, and must still look damaged afterwards.
        if not _is_damaged(artifact, lineage):
            _migrate_artifact(folder, artifact)
            lineage |= _as_found(artifact, lineage)
        _write(lineage_file, lineage | {"config": without_secrets(lineage["config"])})
        (artifact / _STARTED).unlink(missing_ok=True)


def _is_damaged(artifact: Path, lineage: Json) -> bool:
    """Also notes that work on a whole artifact has started, as its files are about to change."""
    with suppress(FileNotFoundError):
        found = _as_found(artifact, lineage)
        if all(facts == lineage.get(key, {}) for key, facts in found.items()):
            (artifact / _STARTED).touch()
    return not (artifact / _STARTED).exists()


def _as_found(artifact: Path, lineage: Json) -> Json:
    """The sizes and digests that the lineage lists, as they are now."""
    return {
        "files": {name: (artifact / name).stat().st_size for name in lineage["files"]},
        "digests": {name: digest(artifact / name) for name in lineage.get("digests", {})},
    }


def _migrate_artifact(folder: RunFolder, artifact: Path) -> None:
    if (artifact / "events.parquet").exists():
        _respell_events(artifact / "events.parquet")
    if (artifact / "weights.npz").exists():
        _migrate_weights(artifact / "weights.npz")
        _migrate_spec(folder, artifact)

    fields = _read(artifact / "artifact.json")
    if "crosses" in fields and "leaks" in fields:  # Examples, which the next run counts again.
        fields |= {"features": _features(fields.pop("crosses")), "outdated": True}
    elif "leaks" in fields and _has_old_spellings(artifact, fields.get("categorical", [])):
        fields["outdated"] = True
    if "card_types" in fields and "sources" in fields:  # Events.
        for name in ("scenarios", "card_types"):
            fields[name] = sorted({spell(value) or value for value in fields[name]})
    if "duplicate_share" in fields:  # Monitoring.
        names = _respelt(list(fields["scenarios"]))
        fields["scenarios"] = dict(zip(names, fields["scenarios"].values(), strict=True))
    if fields != _read(artifact / "artifact.json"):
        _write(artifact / "artifact.json", fields)


def _has_old_spellings(examples: Path, attributes: list[str]) -> bool:
    for rows in map(scan_file, examples.glob("*.parquet")):
        for name in set(attributes) & set(rows.collect_schema()):
            values = rows.select(name).unique().collect().to_series()
            if not as_attribute_text(values).equals(values):
                return True
    return False


def _respell_events(file: Path) -> None:
    rows = scan_file(file).collect()
    respelt = rows.with_columns(
        *(as_text(rows[name]).fill_null(rows[name]) for name in ("item_id", "scenario")),
        *(as_text(rows[name]) for name in ("user_id", "card_type", "event_id", "request_id")),
        *(as_attribute_text(rows[name]) for name in filter(is_attribute, rows.columns)),
    )
    if not respelt.equals(rows):
        with atomic.staged(file) as stage:
            respelt.write_parquet(stage)


def _migrate_spec(folder: RunFolder, model: Path) -> None:
    """A model whose vocabulary is respelt is exported again, and served if it was serving."""
    old = _read(model / "spec.json")
    new = old | {name: _respelt(old[name]) for name in ("scenarios", "card_types")}
    for side in ("user", "item"):
        new[side] = old[side] | {"tokens": _respelt_tokens(old[side]["tokens"])}
    is_respelt = new != old
    if "features" not in old:
        new["features"] = _features(new.pop("crosses"))
    if new == old:
        return

    exported = [
        release
        for release in folder.releases()
        if folder.root / release.model == model
        and (folder.models / str(release.version) / "saved_model.pb").exists()
    ]
    if is_respelt and exported:
        from trinity_tf.models.ranker import Ranker  # Most folders migrate without TensorFlow.

        with atomic.scratch(folder.root) as scratch:
            shutil.copy(model / "weights.npz", scratch)
            _write(scratch / "spec.json", new)
            atomic.remove(model / RESPELT_EXPORT)
            Ranker.load(scratch).export(model / RESPELT_EXPORT)
        if exported[-1] == folder.serving():
            republish(folder, exported[-1])
    _write(model / "spec.json", new)


def _respelt(values: list[str], rule: Callable[[str], str] = spell) -> list[str]:
    """Positions keep their meaning, so of two values that are now one, the other stays unused."""
    taken, result = set(values), []
    for value in values:
        new = rule(value)
        result.append(new if new and new not in taken else value)
        taken.add(new)
    return result


def _respelt_tokens(tokens: list[list[Any]]) -> list[list[Any]]:
    """Field 0 is the id, and the others are attributes."""
    values = {}
    for number in {field for field, _ in tokens}:
        own = [value for field, value in tokens if field == number]
        values[number] = iter(_respelt(own, spell_attribute if number else spell))
    return [[field, next(values[field])] for field, _ in tokens]


def _features(crosses: list[str]) -> Json:
    return Features(counts=(*_FORMAT_1_COUNTS, *map(cross, crosses))).model_dump(mode="json")


def _migrate_weights(file: Path) -> None:
    with np.load(file) as stored:
        old = dict(stored)
    if "calibration/offsets" not in old:
        return
    offsets = old.pop("calibration/offsets")
    new = {
        "calibrations/click/offsets": offsets[:, :1],
        "calibrations/duration/offsets": offsets[:, 1:],
    }
    for side in (f"bins/{name}/" for name in ("tensor", "user", "item")):
        mean, scale = old.pop(side + "mean")[:, None], old.pop(side + "scale")[:, None]
        old[side + "edges"] = _in_own_units(old[side + "edges"], mean, scale)
    for name, array in old.items():
        for pattern, replacement in _WEIGHT_NAMES:
            name = re.sub(pattern, replacement, name)
        is_scenario_gate = array.ndim == 4  # Its first two axes are now one.
        new[name] = array.reshape(-1, *array.shape[2:]) if is_scenario_gate else array
    with atomic.staged(file) as stage, stage.open("wb") as content:
        np.savez(content, **new)


def _in_own_units(edges: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """The largest float32 `x` with `(x - mean) / scale <= edge`, so that no value changes bin."""
    largest = int(np.finfo(np.float32).max.view(np.int32))
    low, high = np.full(edges.shape, -largest, np.int64), np.full(edges.shape, largest, np.int64)

    def as_float(rank: np.ndarray) -> np.ndarray:
        """Floats of one sign are in the order of their bits."""
        return np.abs(rank).astype(np.int32).view(np.float32) * np.sign(rank).astype(np.float32)

    while (low < high).any():
        middle = (low + high + 1) // 2
        with np.errstate(over="ignore"):
            is_within = (as_float(middle) - mean) / scale <= edges
        low, high = np.where(is_within, middle, low), np.where(is_within, high, middle - 1)
    return np.where(np.isinf(edges), edges, as_float(low))


def _read(file: Path) -> Json:
    return json.loads(file.read_bytes())


def _write(file: Path, content: Json) -> None:
    atomic.write_text(file, json.dumps(content))
