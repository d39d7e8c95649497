"""Measures the day's click rates, and the deployed model on rows that it has never seen."""

from pathlib import Path

import numpy as np
import polars as pl

from trinity_tf.components.artifacts import Examples, Monitoring
from trinity_tf.components.base import Component, Context
from trinity_tf.components.support.scoring import score
from trinity_tf.evaluation.labels import summarise
from trinity_tf.evaluation.metrics import Scored, calibration_curve, slices
from trinity_tf.models.loading import load_ranker
from trinity_tf.models.spec import Spec
from trinity_tf.runs.events import KEY
from trinity_tf.schema.tasks import is_satisfied


class Monitor(Component):
    label = "scoring"

    def run(self, context: Context, out: Path, examples: Examples) -> Monitoring:
        rows = examples.scan().select(*KEY, "click", "duration_s").collect()
        calibration = {}
        if context.deployed and rows.height:
            ranker = load_ranker(context.folder.root / context.deployed.model)
            rows = rows.hstack(score(ranker, examples.scan()))
            calibration = _curves(rows, ranker.spec)
        else:
            rows = rows.with_columns(p_click=np.nan)
        scored = Scored.of(rows["click"], rows["p_click"], rows["user_id"])
        guests = rows.group_by("scenario").agg(pl.col("user_id").is_null().mean())
        return Monitoring(
            version=context.deployed.version if context.deployed else None,
            scenarios=summarise(scored, slices(rows["scenario"])),
            duplicate_share=(rows.height - rows.n_unique(KEY)) / max(rows.height, 1),
            guest_shares=dict(guests.sort("scenario").iter_rows()),
            calibration=calibration,
        )


def _curves(rows: pl.DataFrame, spec: Spec) -> dict[str, list[tuple[float, float, int]]]:
    targets = {"click": (rows, rows["click"], rows["p_click"])}
    if spec.duration_edges:
        known = rows.filter((pl.col("click") == 0) | pl.col("duration_s").is_not_null())
        satisfied = is_satisfied(known["click"] == 1, known["duration_s"], spec.satisfied_after_s)
        targets["satisfaction"] = known, satisfied, known["p_satisfied"]
        timed = known.filter(pl.col("click") == 1)
        longest = timed["duration_s"] > spec.duration_edges[-1]
        targets["longest duration class"] = timed, longest, timed["p_duration"].arr.last()
    return {
        name: calibration_curve(Scored.of(label, p, part["user_id"]))
        for name, (part, label, p) in targets.items()
    }
