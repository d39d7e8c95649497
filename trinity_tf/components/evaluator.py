"""Judges the candidate against the deployed model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from trinity_tf.components.artifacts import Evaluation, Model, Split
from trinity_tf.components.base import Component, Context, Verdict
from trinity_tf.components.support.outcome_labels import with_reactions
from trinity_tf.components.support.scoring import scan, score
from trinity_tf.evaluation import gate
from trinity_tf.evaluation.labels import summarise
from trinity_tf.evaluation.metrics import Floats, Scored, slices
from trinity_tf.models.loading import load_ranker
from trinity_tf.runs.events import request_key
from trinity_tf.runs.records import Release
from trinity_tf.schema.tasks import STEADY

_ANCHOR_STEPS = 5  # How many promotions back the older model lies.


class Evaluator(Component):
    label = "judging"

    def run(self, context: Context, out: Path, split: Split, model: Model) -> Evaluation:
        judged = pl.concat([scan(context, part) for part in split.judged], how="diagonal")
        if "request_id" not in judged.collect_schema():
            judged = judged.with_columns(request_id=pl.lit(None, pl.String))
        rows = judged.select(
            "user_id",
            "scenario",
            "click",
            slate=pl.struct("scenario", request_key()).rank("dense"),
            is_superseded=split.is_superseded,
            is_outdated=split.is_outdated,
        ).collect()
        # Rows from before a lasting change would favour the model that has not learned of it.
        is_current = ~rows["is_superseded"] | rows["is_superseded"].all()
        rows = rows.filter(is_current)
        ranker = load_ranker(model.path)
        outputs = score(ranker, judged).filter(is_current)
        if not all(np.isfinite(column.to_numpy()).all() for column in outputs):
            reason = "Training diverged: the candidate's predictions are not finite."
            return Evaluation(verdict=Verdict(outcome="rejected", reason=reason))
        candidate = Scored.of(rows["click"], outputs["p_click"], rows["user_id"])
        scenarios = slices(rows["scenario"])
        summary = summarise(candidate, scenarios)

        ordinary = ~rows["is_outdated"].to_numpy()

        def outputs_of(releases: list[Release]) -> dict[str, pl.DataFrame]:
            rankers = {r.version: load_ranker(context.folder.root / r.model) for r in releases}
            return {
                f"version {version}": score(reference, judged).filter(is_current)
                for version, reference in rankers.items()
            }

        def clicks(references: dict[str, pl.DataFrame]) -> tuple[dict[str, Floats], gate.Steady]:
            served = {name: _floats(theirs["p_click"]) for name, theirs in references.items()}
            steady = {name: _floats(theirs[STEADY]) for name, theirs in references.items()}
            return served, gate.Steady(_floats(outputs[STEADY]), steady, ordinary)

        def reactions(references: dict[str, pl.DataFrame]) -> list[gate.Check]:
            """Each that the candidate has a head for, against the references that have one too."""
            checks = []
            for name in (n for n in context.config.log.outcomes if n in ranker.spec.outcomes):
                output = f"p_{name}"
                labels = with_reactions(judged, [name]).select(name).collect().filter(is_current)
                ours = replace(candidate, label=_floats(labels[name]), p=_floats(outputs[output]))
                for against, theirs in references.items():
                    if output in theirs.columns:
                        p = _floats(theirs[output])
                        checks += gate.check_reaction(name, ours, against, p, ordinary)
            return checks

        settings, deployed = context.config.gate, context.deployed
        if settings.mode == "off" or (settings.mode == "paper" and not deployed):
            decision = gate.Decision(True, "Promoted without a check, as gate.mode asks.", [])
        elif not deployed:
            rates = dict(zip(ranker.spec.scenarios, ranker.spec.rates[1:], strict=True))
            base = rows["scenario"].replace_strict(rates, default=ranker.spec.rates[0])
            decision = gate.judge_first(candidate, base.to_numpy())
        elif settings.mode == "paper":
            served, steady = clicks(outputs_of([deployed]))
            name, p = served.popitem()
            decision = gate.judge_as_paper(candidate, name, p, scenarios, settings.delta, steady)
        else:
            references = outputs_of(references_for(deployed, context.folder.releases()))
            served, steady = clicks(references)
            slates, of_reactions = rows["slate"].to_numpy(), reactions(references)
            decision = gate.judge(candidate, served, scenarios, steady, slates, of_reactions)
        verdict = Verdict(
            outcome="promoted" if decision.promote else "rejected", reason=decision.reason
        )
        return Evaluation(checks=decision.checks, scenarios=summary, verdict=verdict)


def _floats(column: pl.Series) -> Floats:
    return column.cast(pl.Float64).to_numpy()


def references_for(deployed: Release, releases: list[Release]) -> list[Release]:
    """The deployed model and an ancestor, so that daily tolerances cannot add up to a decline."""
    by_version = {release.version: release for release in releases}
    ancestor = deployed
    for _ in range(_ANCHOR_STEPS):
        ancestor = by_version.get(ancestor.parent or 0, ancestor)
    return [deployed] if ancestor is deployed else [deployed, ancestor]
