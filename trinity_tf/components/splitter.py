"""Divides the trusted days into rows to train on and rows to judge by."""

import datetime as dt
from pathlib import Path

from trinity_tf.components.artifacts import (
    SHARES,
    Events,
    Examples,
    Model,
    Part,
    Share,
    Split,
    Validation,
)
from trinity_tf.components.base import Component, Context, Verdict
from trinity_tf.components.support.history import adoptions, trusted_days
from trinity_tf.evaluation.gate import MIN_CLICKS

TRAINING_DAYS = 30


class Splitter(Component):
    """The last few trusted days' held-out shares judge the candidate; older ones join training.

    A day too small to judge is skipped, and its rows count with the next.
    """

    label = "splitting"

    def run(
        self,
        context: Context,
        out: Path,
        events: Events,
        examples: Examples,
        validation: Validation,
    ) -> Split:
        gate = context.config.gate
        stored = context.past(Examples) | {context.day: examples}
        days = sorted({*trusted_days(context), *validation.adopted, context.day} & {*stored})
        skipped = {record.day for record in context.history if record.outcome == "skipped"}
        judged_days = [dt.date.min] + [day for day in days if day not in skipped]

        batches = context.past(Events) | {context.day: events}
        trusted = [batches[day] for day in days]

        def part(day: dt.date, share: Share) -> Part:
            amending = [context.relative(batch.path) for batch in trusted if day in batch.amended]
            path = context.relative(stored[day].path)
            return Part(day=day, share=share, examples=path, amended_by=amending)

        def parts(last: int, shares: tuple[Share, ...] = SHARES) -> list[Part]:
            """The shares of the `last` judged days, and of the skipped days that led up to them."""
            after = judged_days[max(len(judged_days) - last - 1, 0)]
            return [
                part(day, share)
                for day in days
                for share in shares
                if day > after and stored[day].rows[share]
            ]

        changes = [*adoptions(context), *filter(None, [validation.adopted])]
        since = changes[-1][0] if changes else None
        seen = set(context.load(Model, context.deployed.model).seen) if context.deployed else set()
        if gate.mode == "default":
            judged = parts(gate.holdout_days, ("holdout",))
            judged = [p for p in judged if p.name not in seen and p.day >= (since or p.day)]
            training = [part for part in parts(TRAINING_DAYS) if part not in judged]
        else:
            judged, training = parts(1), parts(TRAINING_DAYS)

        waiting = sum(stored[part.day].rows[part.share] for part in parts(1))
        clicks = sum(stored[part.day].clicks[part.share] for part in judged)
        others = sum(stored[part.day].rows[part.share] for part in judged) - clicks
        reason = None
        if waiting < gate.min_rows:
            reason = f"{waiting:,} rows are fewer than gate.min_rows ({gate.min_rows:,})"
        elif min(clicks, others) < MIN_CLICKS:
            reason = (
                f"the rows to judge by have {clicks:,} clicks and {others:,} non-clicks, "
                f"and need {MIN_CLICKS} of each"
            )
        verdict = f"Too small to judge: {reason}. The rows carry forward."
        return Split(
            fresh=[part for part in training if part.name not in seen],
            replay=[part for part in training if part.name in seen],
            judged=judged,
            normal_since=since,
            verdict=Verdict(outcome="skipped", reason=verdict) if reason else None,
        )
