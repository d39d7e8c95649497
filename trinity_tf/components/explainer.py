"""Measures which groups of inputs matter to the candidate, by scenario."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from trinity_tf.components.artifacts import Explanation, Importance, Model, Split
from trinity_tf.components.base import Component, Context
from trinity_tf.components.support.scoring import scan_sample
from trinity_tf.evaluation.gate import MIN_CLICKS
from trinity_tf.evaluation.metrics import Scored, auc, slices
from trinity_tf.models.loading import load_ranker
from trinity_tf.models.ranker import Ranker
from trinity_tf.models.spec import Spec
from trinity_tf.schema.glossary import family_of

_ROWS, _LEAST_ROWS = 4000, 400  # In all, and for one scenario. Each is scored once for each group.
_MAX_SCENARIOS = 30


class Explainer(Component):
    """On held-out rows, gives each group in turn the values of other rows of the scenario."""

    label = "explaining"

    def run(self, context: Context, out: Path, split: Split, model: Model) -> Explanation:
        ranker, rng = load_ranker(model.path), np.random.default_rng(0)
        samples = [scan_sample(context, part) for part in split.judged]
        judged = pl.concat(samples, how="diagonal").collect()
        # The hour and the ages become columns of their own, so that they can be shuffled apart.
        judged = ranker.spec.clock.derive(judged).drop("timestamp")
        tables = [judged.filter(rows) for rows in slices(judged["scenario"]).values()]
        tables = [t for t in tables if MIN_CLICKS <= t["click"].sum() <= t.height - MIN_CLICKS]
        tables = tables[:_MAX_SCENARIOS]
        if not tables:
            return Explanation()
        size = max(_ROWS // len(tables), _LEAST_ROWS)
        rows = [_balanced(table, size, rng) for table in tables]
        donors = [
            t[rng.integers(t.height, size=r.height)] for t, r in zip(tables, rows, strict=True)
        ]
        return Explanation(importances=_importances(ranker, pl.concat(rows), pl.concat(donors)))


def input_groups(spec: Spec) -> dict[str, list[str]]:
    """The model's input columns, less the scenario."""
    groups = {
        "User id": ["user_id"],
        "User attributes": [n for n in spec.user.attributes if n.startswith("user_")],
        "Context and hour": [n for n in spec.user.attributes if not n.startswith("user_")],
        "Item id": ["item_id"],
        "Item attributes and card type": [*spec.item.attributes, "card_type"],
    }
    for cell in spec.user_cells + spec.item_cells:
        groups.setdefault(family_of(cell), []).append(cell)
    return {name: columns for name, columns in groups.items() if columns}


def _balanced(rows: pl.DataFrame, size: int, rng: np.random.Generator) -> pl.DataFrame:
    """Clicks are rare, and AUC doesn't depend on their share, so they get up to half the rows."""
    shuffled = rows[rng.permutation(rows.height)]
    clicks = shuffled.filter(click=1).head(size // 2)
    return pl.concat([clicks, shuffled.filter(click=0).head(size - clicks.height)])


def _importances(ranker: Ranker, rows: pl.DataFrame, donors: pl.DataFrame) -> list[Importance]:
    groups = input_groups(ranker.spec)
    shuffled = [
        rows.with_columns(donors[name] for name in columns if name in donors.columns)
        for columns in groups.values()
    ]
    scores = ranker.score(pl.concat([rows, *shuffled]))["p_click"]
    intact, *others = scores.cast(pl.Float64).to_numpy().reshape(len(groups) + 1, -1)
    if not np.isfinite(intact).all():
        return []
    whole = Scored.of(rows["click"], pl.Series(intact), rows["user_id"])
    found = []
    for scenario, own in slices(rows["scenario"]).items():
        for group, p in zip(groups, others, strict=True):
            lost = auc(whole.where(own)) - auc(replace(whole, p=p).where(own))
            found.append(
                Importance(scenario=scenario, group=group, loss=lost.value, margin=lost.margin)
            )
    return found
