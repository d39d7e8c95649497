"""Each scenario's judged days, put together from the stored artifacts."""

import datetime as dt
from dataclasses import replace
from typing import NamedTuple

from trinity_tf.components.artifacts import Evaluation, Events, Monitoring, Validation
from trinity_tf.components.base import Context
from trinity_tf.evaluation.labels import SliceSummary
from trinity_tf.evaluation.trust import PastDay, Track
from trinity_tf.runs.records import ScenarioDay
from trinity_tf.runs.withheld import Withheld, covers


class Today(NamedTuple):
    events: Events
    monitoring: Monitoring
    validation: Validation


def adoptions(context: Context) -> list[list[dt.date]]:
    """For each lasting change of the whole log so far, the blocked days that it released."""
    let_in = {record.day: record.let_in for record in context.history}
    past = context.past(Validation)
    return [
        v.adopted for d, v in past.items() if v.adopted and ScenarioDay(v.adopted[0]) in let_in[d]
    ]


def scenario_tracks(
    context: Context, withheld: Withheld, today: Today | None = None
) -> dict[str, Track]:
    """A day that late rows had judged again appears as it was judged last."""
    batches, monitorings = context.past(Events), context.past(Monitoring)
    validations, evaluations = context.past(Validation), context.past(Evaluation)
    if today:
        batches[context.day], monitorings[context.day], validations[context.day] = today

    known: dict[tuple[dt.date, str], PastDay] = {}
    normal_from: dict[tuple[dt.date, str], dt.date] = {}
    for arrival, monitoring in monitorings.items():
        validation = validations.get(arrival, Validation(findings=[]))
        if replaced := batches[arrival].replaced:
            known = {key: past for key, past in known.items() if not covers(replaced, *key)}
        judged = {day: late.scenarios for day, late in monitoring.late.items()}
        judged[arrival] = _completed(monitoring, evaluations.get(arrival))
        for day, summaries in judged.items():
            findings = [f for f in validation.findings if (f.late_day or arrival) == day]
            for name, summary in summaries.items():
                own = [finding for finding in findings if finding.scenario == name]
                known[day, name] = PastDay(day, summary, own, covers(withheld, day, name))
        for name, changes in validation.new_normal.items():
            normal_from |= {(day, name): days[0] for days in changes for day in days}
    for days in adoptions(context):
        normal_from |= {(day, name): days[0] for day, name in known if day in days}

    tracks: dict[str, list[PastDay]] = {}
    for (day, name), past in sorted(known.items()):
        tracks.setdefault(name, []).append(replace(past, normal_from=normal_from.get((day, name))))
    return dict(tracks)


def _completed(monitoring: Monitoring, evaluation: Evaluation | None) -> dict[str, SliceSummary]:
    summaries = {}
    for name, summary in monitoring.scenarios.items():
        if summary.duplicate_share is None:  # Stored by an earlier release.
            guests, duplicates = monitoring.guest_shares.get(name), monitoring.duplicate_share
            summary = replace(summary, guest_share=guests, duplicate_share=duplicates)
        # A day on which nothing was serving yet has its candidate's held-out AUC in place of that.
        if monitoring.version is None and evaluation and name in evaluation.scenarios:
            held_out = evaluation.scenarios[name]
            summary = replace(summary, auc=held_out.auc, auc_error=held_out.auc_error)
        summaries[name] = summary
    return summaries
