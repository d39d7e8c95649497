"""Judges the candidate against the deployed model."""

from pathlib import Path

import numpy as np
import polars as pl

from trinity_tf.components.artifacts import Evaluation, Model, Split, Validation
from trinity_tf.components.base import Component, Context, Verdict
from trinity_tf.components.support.scoring import scan, score
from trinity_tf.evaluation import gate
from trinity_tf.evaluation.labels import COLLAPSE, beats_chance, summarise
from trinity_tf.evaluation.metrics import Floats, Scored, slices
from trinity_tf.models.loading import load_ranker
from trinity_tf.runs.records import Release

_ANCHOR_STEPS = 5  # How many promotions back the older model lies.


class Evaluator(Component):
    label = "judging"

    def run(
        self, context: Context, out: Path, validation: Validation, split: Split, model: Model
    ) -> Evaluation:
        judged = pl.concat([scan(context, part) for part in split.judged], how="diagonal")
        rows = judged.select("user_id", "scenario", "click").collect()
        ranker = load_ranker(model.path)
        outputs = score(ranker, judged)
        if not all(np.isfinite(column.to_numpy()).all() for column in outputs):
            reason = "Training diverged: the candidate's predictions are not finite."
            return Evaluation(verdict=Verdict(outcome="rejected", reason=reason))
        candidate = Scored.of(rows["click"], outputs["p_click"], rows["user_id"])
        scenarios = slices(rows["scenario"])
        summary = summarise(candidate, scenarios)

        # A serving model that stopped working for days may mean new tastes or shuffled labels.
        # Only in the first case is there anything to learn.
        keys = [finding.key for finding in validation.findings] if validation.adopted else []
        collapsed = [key.removeprefix(f"{COLLAPSE} ") for key in keys if key.startswith(COLLAPSE)]
        if collapsed and not beats_chance([summary[name] for name in collapsed if name in summary]):
            reason = f"Nothing predicts clicks on {collapsed[0]}; labels may be on the wrong rows."
            return Evaluation(scenarios=summary, verdict=Verdict(outcome="blocked", reason=reason))

        def predictions(release: Release) -> Floats:
            reference = load_ranker(context.folder.root / release.model)
            return score(reference, judged)["p_click"].cast(pl.Float64).to_numpy()

        settings, deployed = context.config.gate, context.deployed
        if settings.mode == "off" or (settings.mode == "paper" and not deployed):
            decision = gate.Decision(True, "Promoted without a check, as gate.mode asks.", [])
        elif not deployed:
            rates = dict(zip(ranker.spec.scenarios, ranker.spec.rates[1:], strict=True))
            base = rows["scenario"].replace_strict(rates, default=ranker.spec.rates[0])
            decision = gate.judge_first(candidate, base.to_numpy())
        elif settings.mode == "paper":
            against = f"version {deployed.version}", predictions(deployed)
            decision = gate.judge_as_paper(candidate, *against, scenarios, settings.delta)
        else:
            releases = references_for(deployed, context.folder.releases())
            references = {f"version {r.version}": predictions(r) for r in releases}
            decision = gate.judge(candidate, references, scenarios)
        verdict = Verdict(
            outcome="promoted" if decision.promote else "rejected", reason=decision.reason
        )
        return Evaluation(checks=decision.checks, scenarios=summary, verdict=verdict)


def references_for(deployed: Release, releases: list[Release]) -> list[Release]:
    """The deployed model and an ancestor, so that daily tolerances cannot add up to a decline."""
    by_version = {release.version: release for release in releases}
    ancestor = deployed
    for _ in range(_ANCHOR_STEPS):
        ancestor = by_version.get(ancestor.parent or 0, ancestor)
    return [deployed] if ancestor is deployed else [deployed, ancestor]
