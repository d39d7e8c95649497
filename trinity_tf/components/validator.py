"""Decides whose labels may be trained on."""

import datetime as dt
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from trinity_tf.components.artifacts import (
    Events,
    Examples,
    Model,
    Monitoring,
    Schema,
    Statistics,
    Validation,
)
from trinity_tf.components.base import Component, Context, Verdict
from trinity_tf.components.schema_gen import reference_statistics
from trinity_tf.components.statistics_gen import late_statistics
from trinity_tf.components.support.history import stored_events
from trinity_tf.components.support.lost_reactions import lost_reactions
from trinity_tf.components.support.tracks import scenario_tracks
from trinity_tf.engines import own_schema
from trinity_tf.engines.anomalies import schema_findings
from trinity_tf.engines.identities import identifying_columns
from trinity_tf.engines.tfdv import log_statistics, tfdv
from trinity_tf.evaluation import labels, trust
from trinity_tf.evaluation.findings import Finding
from trinity_tf.evaluation.labels import Summary
from trinity_tf.logs.reader import FAULT
from trinity_tf.runs.inbox import DAY
from trinity_tf.runs.records import WARNING, WITHHELD_NOTE, ScenarioDay
from trinity_tf.runs.withheld import covers, in_order
from trinity_tf.schema.columns import attributes, is_attribute

_LOWEST_RATE = 0.001  # Assumed where there is no history.
_SEVERITIES = ("broken", "lasting", "warning")
_CALIBRATED = (0.8, 1.25)
_CALIBRATION_Z, _CALIBRATION_CLICKS = 3.0, 30


class ExampleValidator(Component):
    """Withholds each scenario whose labels are suspect, and all of them if the day is broken.

    Late rows are judged with the day that they belong to. A day is blocked when none of its own
    scenarios is left.
    """

    label = "validating"

    def run(
        self,
        context: Context,
        out: Path,
        events: Events,
        examples: Examples,
        monitoring: Monitoring,
        statistics: Statistics,
        schema: Schema,
    ) -> Validation:
        day, before = context.day, context.withheld
        corrected = {one for one in before if covers(events.replaced, *one)}
        tracks = scenario_tracks(context, before - corrected)
        findings = [
            *_faults(events, context.config.validation.max_fault_share),
            *_late_faults(context, events),
            *_lost_labels(monitoring.scenarios, trust.usual_days(tracks)),
            *_leaks(context, examples),
            *_tfdv_findings(context, out, events, examples, monitoring, statistics, schema),
        ]
        adopted = _agreeing_days(context, findings)
        broken = {f.late_day or day for f in findings if f.severity != "warning"}
        broken -= {day} if adopted else set()
        kept_out = {ScenarioDay(one) for one in broken}
        let_in = corrected | {ScenarioDay(one) for one in adopted}
        notes = []
        if adopted:
            change = next(f for f in findings if f.severity == "lasting" and not f.late_day)
            notes.append(
                f"The days since {adopted[0]} agree, and are the new normal: {change.message}"
            )

        settings, thorough = context.config.validation, context.config.gate.mode == "default"
        judged = {one: (late.scenarios, late.alone) for one, late in monitoring.late.items()}
        new_normal: dict[str, list[list[dt.date]]] = {}
        for one, (today, alone) in (judged | {day: (monitoring.scenarios, {})}).items():
            ruling = trust.rule_on(one, today, tracks, settings, thorough, alone)
            if one in broken:  # It bears nothing out, and is no part of anything's baseline.
                suspects = [*today] if one < day else ruling.withheld
                ruling = trust.Ruling(ruling.findings, suspects, {}, {}, [])
            tracks = trust.after(tracks, one, today, ruling)
            freed = {ScenarioDay(d, name) for name, days in ruling.released.items() for d in days}
            kept_out = kept_out - freed | {ScenarioDay(one, name) for name in ruling.withheld}
            let_in |= before & (freed | {ScenarioDay(one, name) for name in today})
            late_day = {"late_day": one if one < day else None}
            findings += [finding.model_copy(update=late_day) for finding in ruling.findings]
            notes += ruling.notes
            for name, days in ruling.new_normal.items():
                new_normal.setdefault(name, []).append(days)
        # Clicks that came with a withheld scenario-day cannot clear an earlier one.
        let_in -= {
            one
            for one in let_in - corrected
            if one.day in events.amended and covers(kept_out, day, one.scenario)
        }

        lost, about_reactions = lost_reactions(context, events, monitoring)
        findings += about_reactions
        findings += _miscalibrated(monitoring, kept_out, day)
        findings.sort(key=lambda f: (_SEVERITIES.index(f.severity), f.shared_with is not None))
        is_blocked = ScenarioDay(day) in kept_out or (
            bool(monitoring.scenarios)
            and all(covers(kept_out, day, n) for n in monitoring.scenarios)
        )
        causes = [f for f in findings if f.severity != "warning" and not f.late_day]
        notes += _notes(findings, kept_out, day, is_blocked)
        if freed := let_in - kept_out:
            notes.append(f"No longer withheld: {', '.join(map(str, in_order(freed)))}.")
        return Validation(
            findings=findings,
            kept_out=in_order(kept_out),
            let_in=in_order(let_in),
            adopted=adopted,
            new_normal=new_normal,
            lost_reactions=lost,
            notes=notes,
            verdict=Verdict(outcome="blocked", reason=causes[0].message) if is_blocked else None,
        )


def _notes(
    findings: list[Finding], kept_out: set[ScenarioDay], day: dt.date, is_blocked: bool
) -> Iterator[str]:
    """Why each scenario-day is withheld, unless the verdict says so, and the chief warnings."""
    said: set[ScenarioDay] = set()
    for finding in findings:
        about = ScenarioDay(finding.late_day or day, finding.scenario)
        if is_blocked and about.day == day:
            continue
        if finding.severity == "warning":
            if finding.scenario or finding.key.startswith("reaction"):
                yield WARNING + finding.message
            elif finding.key.startswith(("leak", "faults")):
                yield finding.message
        elif about in kept_out and about not in said:
            said.add(about)
            what = f"{about}, with its late rows" if finding.late_day else about.scenario
            yield f"{WITHHELD_NOTE}{what}. {finding.message}"


def _miscalibrated(
    monitoring: Monitoring, kept_out: set[ScenarioDay], day: dt.date
) -> Iterator[Finding]:
    low, high = _CALIBRATED
    for name, now in monitoring.scenarios.items():
        if not now.copc or now.copc_error is None or covers(kept_out, day, name):
            continue
        predicted = now.clicks / now.copc
        is_sure = abs(now.copc - 1) > _CALIBRATION_Z * now.copc_error
        if (
            is_sure
            and not low <= now.copc <= high
            and max(now.clicks, predicted) >= _CALIBRATION_CLICKS
        ):
            message = (
                f"Scenario {name} is badly calibrated: version {monitoring.version} predicted "
                f"{predicted:,.0f} clicks, and there were {now.clicks:,} (COPC {now.copc:.2f})."
            )
            yield Finding(key="calibration", severity="warning", message=message, scenario=name)


def _faults(events: Events, max_share: float) -> Iterator[Finding]:
    for message in events.unreadable_files:
        yield Finding(key="unreadable", severity="broken", message=message)
    if events.faults and not events.unreadable_files:
        message = f"{events.faults:,} of {events.rows:,} rows are faulty: {events.first_fault}."
        broken = events.faults > max_share * events.rows
        yield Finding(key="faults", severity="broken" if broken else "warning", message=message)


def _late_faults(context: Context, events: Events) -> Iterator[Finding]:
    faulty = events.scan().filter((pl.col(DAY) < context.day) & pl.col(FAULT).is_not_null())
    batches = context.past(Events) | {context.day: events}
    for day in faulty.select(DAY).unique().sort(DAY).collect()[DAY]:
        faults = stored_events(batches, [day])[FAULT]
        if faults.count() > context.config.validation.max_fault_share * len(faults):
            message = (
                f"{faults.count():,} of {len(faults):,} rows are faulty: {faults.drop_nulls()[-1]}."
            )
            yield Finding(key="faults", severity="broken", message=message, late_day=day)


def _lost_labels(today: Summary, earlier: list[Summary]) -> Iterator[Finding]:
    """A day of one class is never the new normal."""
    rows = sum(summary.rows for summary in today.values())
    clicks = sum(summary.clicks for summary in today.values())
    if 0 < clicks < rows:
        return
    expected = 0.0
    for name, summary in today.items():
        past = labels.days_of(name, earlier)
        rate = labels.pooled_rate(past)
        share = _LOWEST_RATE if not past else 1 - rate if clicks else rate
        expected += summary.rows * share
    if expected >= labels.SURELY_SOME:
        message = f"The labels are lost: column click is {int(clicks > 0)} in all {rows:,} rows."
        yield Finding(key="one class", severity="broken", message=message)


def _leaks(context: Context, examples: Examples) -> Iterator[Finding]:
    """Leaving a leak out is enough, unless the deployed model already reads it."""
    in_use = context.load(Model, context.deployed.model).attributes if context.deployed else []
    for name, how in examples.leaks.items():
        action = "add it to log.ignore" if name in in_use else "it is left out of the model"
        message = (
            f"Column {name} gives the label away, as {how}; {action}. "
            "If it is known before the impression, add it to log.trusted."
        )
        yield Finding(
            key=f"leak {name}", severity="broken" if name in in_use else "warning", message=message
        )


def _tfdv_findings(
    context: Context,
    out: Path,
    events: Events,
    examples: Examples,
    monitoring: Monitoring,
    statistics: Statistics,
    schema: Schema,
) -> list[Finding]:
    reference = reference_statistics(context)
    today = log_statistics(statistics.path)
    before = log_statistics(reference[1].path) if reference else None
    expected = tfdv.load_schema_text(str(schema.path / "schema.pbtxt"))

    def anomalies_in(found: Any) -> Any:
        anomalies = tfdv.validate_statistics(found, expected, previous_statistics=before)
        _drop_ignored(anomalies, context)
        return anomalies

    def violations_on(*days: dt.date) -> Any:
        rows = events.scan().filter(pl.col(DAY).is_in(days))
        rows_before = context.past(Events)[reference[0]].rows if reference else None
        violations = own_schema.violations(
            rows, events.rows, expected, rows_before, identifying_columns(today)
        )
        _drop_ignored(violations, context)
        return violations

    anomalies = anomalies_in(today)
    late: dict[dt.date, list[Finding]] = {}
    if schema.inferred_from:
        findings = list(schema_findings(anomalies, expected, today, before))
        sizes = dict(events.scan().group_by(DAY).len().collect().iter_rows())
        for day in monitoring.late:
            if sizes.get(day, 0) >= context.config.gate.min_rows:
                found = late_statistics(events, examples, day, sizes[day])
                late[day] = list(schema_findings(anomalies_in(found), expected, found, before))
    else:
        violations = violations_on(context.day)
        own_schema.keep_only_warnings(anomalies)
        own = list(own_schema.violation_findings(violations))
        findings = [*own, *schema_findings(anomalies, expected, today, before)]
        anomalies.MergeFrom(violations)
        # A few rows alone could lack a column by chance, so it must also show with the day's own.
        for day in (day for day in events.days if day < context.day):
            together = {
                f.key for f in own_schema.violation_findings(violations_on(day, context.day))
            }
            alone = own_schema.violation_findings(violations_on(day))
            late[day] = [finding for finding in alone if finding.key in together]
    tfdv.write_anomalies_text(anomalies, str(out / "anomalies.pbtxt"))
    return findings + [
        finding.model_copy(update={"late_day": day})
        for day, found in late.items()
        for finding in found
        if finding.severity != "warning"
    ]


def _drop_ignored(anomalies: Any, context: Context) -> None:
    """An attribute in `log.ignore` is absent on purpose."""
    for name in list(anomalies.anomaly_info):
        if is_attribute(name) and not attributes([name], context.config.log):
            del anomalies.anomaly_info[name]


def _agreeing_days(context: Context, findings: list[Finding]) -> list[dt.date]:
    """The blocked days just before this one, if enough show the same change in the columns."""

    def signature(found: list[Finding]) -> set[tuple[str, str]]:
        whole_day = (f for f in found if not f.scenario and not f.late_day)
        return {(f.key, f.severity) for f in whole_day if f.severity != "warning"}

    needed, change = context.config.validation.agreeing_days - 1, signature(findings)
    days = [record.day for record in context.history if record.outcome != "skipped"][-needed:]
    if len(days) < needed or {severity for _, severity in change} != {"lasting"}:
        return []
    past, withheld = context.past(Validation), context.withheld
    is_same = (
        ScenarioDay(day) in withheld and day in past and signature(past[day].findings) == change
        for day in days
    )
    return days if all(is_same) else []
