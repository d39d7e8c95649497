"""Decides whether the day's labels may be trained on."""

import datetime as dt
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trinity_tf.components.artifacts import (
    Evaluation,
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
from trinity_tf.components.support.history import normal_days
from trinity_tf.engines import own_schema
from trinity_tf.engines.anomalies import schema_findings
from trinity_tf.engines.identities import identifying_columns
from trinity_tf.engines.tfdv import log_statistics, tfdv
from trinity_tf.evaluation.findings import Finding
from trinity_tf.evaluation.labels import COLLAPSE, click_floods, ranking_collapses, rate_jumps
from trinity_tf.schema.columns import attributes, is_attribute

_RATE = "rate"
_BASELINE_DAYS = 7
_DUPLICATE_RISE = 0.25
_GUEST_RISE, _MIN_NEW_GUESTS = 0.1, 30
_SURELY_SOME_CLICKS = 15  # Expected clicks at which none at all is no accident.
_LOWEST_RATE = 0.001  # Assumed where there is no history.
_SEVERITIES = ("broken", "lasting", "warning")


class ExampleValidator(Component):
    """Blocks a day that is broken, or that differs sharply from the trusted days before it.

    Lost clicks and a real shift look alike on their first day. When enough days in a row agree,
    they become the new normal and are released to training.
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
        past = context.past(Monitoring)
        days = [day for day in normal_days(context) if day in past][-_BASELINE_DAYS:]
        baseline = [past[day] for day in days]
        findings = [
            *_faults(events, context.config.validation.max_fault_share),
            *_lost_labels(monitoring, baseline),
            *_lost_users(monitoring, baseline),
            *_leaks(context, examples),
            *_tfdv_findings(context, out, events, statistics, schema),
        ]
        if context.config.gate.mode == "default":
            findings += _label_findings(context, monitoring, baseline, days)
        findings.sort(key=lambda finding: _SEVERITIES.index(finding.severity))
        blocking = [finding for finding in findings if finding.severity != "warning"]
        if not blocking:
            return Validation(
                findings=findings,
                notes=[f.message for f in findings if f.key.startswith(("leak", "faults"))],
            )
        if adopted := _agreeing_days(context, blocking, monitoring):
            note = (
                f"The days since {adopted[0]} agree, and are the new normal: {blocking[0].message}"
            )
            return Validation(findings=findings, adopted=adopted, notes=[note])
        return Validation(
            findings=findings, verdict=Verdict(outcome="blocked", reason=blocking[0].message)
        )


def _faults(events: Events, max_share: float) -> Iterator[Finding]:
    for message in events.unreadable_files:
        yield Finding(key="unreadable", severity="broken", message=message)
    if events.faults and not events.unreadable_files:
        message = f"{events.faults:,} of {events.rows:,} rows are faulty: {events.first_fault}."
        broken = events.faults > max_share * events.rows
        yield Finding(key="faults", severity="broken" if broken else "warning", message=message)


def _lost_labels(today: Monitoring, baseline: list[Monitoring]) -> Iterator[Finding]:
    """A day of one class is never the new normal."""
    rows = sum(summary.rows for summary in today.scenarios.values())
    clicks = sum(summary.clicks for summary in today.scenarios.values())
    if 0 < clicks < rows:
        return
    expected = 0.0
    for name, summary in today.scenarios.items():
        past = [day.scenarios[name] for day in baseline if name in day.scenarios]
        rate = sum(d.clicks for d in past) / sum(d.rows for d in past) if past else None
        share = _LOWEST_RATE if rate is None else 1 - rate if clicks else rate
        expected += summary.rows * share
    if expected >= _SURELY_SOME_CLICKS:
        message = f"The labels are lost: column click is {int(clicks > 0)} in all {rows:,} rows."
        yield Finding(key="one class", severity="broken", message=message)


def _lost_users(today: Monitoring, baseline: list[Monitoring]) -> Iterator[Finding]:
    """Guests are normal, but a broken join makes everyone look like one."""
    for name, share in today.guest_shares.items():
        earlier = [day.guest_shares[name] for day in baseline if name in day.guest_shares]
        rise = share - max(earlier, default=1)
        if rise > _GUEST_RISE and rise * today.scenarios[name].rows >= _MIN_NEW_GUESTS:
            message = (
                f"{share:.0%} of the rows on {name} have no user_id, against at most "
                f"{max(earlier):.0%} on earlier days; were the ids lost?"
            )
            yield Finding(key=f"guests on {name}", severity="lasting", message=message)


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
    context: Context, out: Path, events: Events, statistics: Statistics, schema: Schema
) -> list[Finding]:
    reference = reference_statistics(context)
    today = log_statistics(statistics.path)
    before = log_statistics(reference[1].path) if reference else None
    expected = tfdv.load_schema_text(str(schema.path / "schema.pbtxt"))
    anomalies = tfdv.validate_statistics(today, expected, previous_statistics=before)
    _drop_ignored(anomalies, context)
    if schema.inferred_from:
        findings = list(schema_findings(anomalies, expected, today, before))
    else:
        rows_before = context.past(Events)[reference[0]].rows if reference else None
        violations = own_schema.violations(
            events.scan(), events.rows, expected, rows_before, identifying_columns(today)
        )
        _drop_ignored(violations, context)
        own_schema.keep_only_warnings(anomalies)
        findings = [
            *own_schema.violation_findings(violations),
            *schema_findings(anomalies, expected, today, before),
        ]
        anomalies.MergeFrom(violations)
    tfdv.write_anomalies_text(anomalies, str(out / "anomalies.pbtxt"))
    return findings


def _drop_ignored(anomalies: Any, context: Context) -> None:
    """An attribute in `log.ignore` is absent on purpose."""
    for name in list(anomalies.anomaly_info):
        if is_attribute(name) and not attributes([name], context.config.log):
            del anomalies.anomaly_info[name]


def _label_findings(
    context: Context, today: Monitoring, baseline: list[Monitoring], days: list[dt.date]
) -> Iterator[Finding]:
    usual_duplicates = max((day.duplicate_share for day in baseline), default=1)
    if today.duplicate_share > usual_duplicates + _DUPLICATE_RISE:
        message = (
            f"{today.duplicate_share:.0%} of the rows repeat another row, against at most "
            f"{usual_duplicates:.0%} on earlier days; was the day exported twice?"
        )
        yield Finding(key="duplicates", severity="lasting", message=message)
    earlier = [day.scenarios for day in baseline]
    ratio = context.config.validation.max_rate_ratio
    for name, usual in rate_jumps(today.scenarios, earlier, ratio).items():
        rate = today.scenarios[name].rate
        verb, doubt = ("rose", "bots or a burst") if rate > usual else ("fell", "lost clicks")
        message = (
            f"The click rate on {name} {verb} from {usual:.2%} to {rate:.2%}, which may be {doubt}."
        )
        yield Finding(key=f"{_RATE} {name}", severity="lasting", message=message)
    for name, share in click_floods(today.scenarios, earlier).items():
        message = (
            f"{share:.0%} of the clicks on {name} come from users who click on nearly everything, "
            "which may be bots."
        )
        yield Finding(key=f"{_RATE} of users on {name}", severity="lasting", message=message)
    # A day on which nothing was serving yet has its candidate's held-out AUC in place of that.
    judged = context.past(Evaluation)
    earlier += [
        judged[d].scenarios
        for d, m in zip(days, baseline, strict=True)
        if m.version is None and d in judged
    ]
    for name, usual in ranking_collapses(today.scenarios, earlier).items():
        message = (
            f"The serving model's AUC on {name} fell from {usual:.3f} to "
            f"{today.scenarios[name].auc:.3f}, which may be labels on the wrong rows."
        )
        yield Finding(key=f"{COLLAPSE} {name}", severity="lasting", message=message)


def _agreeing_days(context: Context, blocking: list[Finding], today: Monitoring) -> list[dt.date]:
    """The blocked days just before this one, if there are enough and they all look like it."""

    def signature(findings: list[Finding]) -> set[str]:
        keys = (f.key for f in findings if f.severity == "lasting" and not f.key.startswith(_RATE))
        return {COLLAPSE if key.startswith(COLLAPSE) else key for key in keys}

    settings = context.config.validation
    records = [record for record in context.history if record.outcome != "skipped"]
    records = records[1 - settings.agreeing_days :]
    validations, monitorings = context.past(Validation), context.past(Monitoring)
    if len(records) + 1 < settings.agreeing_days or blocking[0].severity == "broken":
        return []
    for record in records:
        findings = validations[record.day].findings if record.day in validations else []
        if (
            record.outcome != "blocked"
            or record.accepted
            or not findings
            or findings[0].severity != "lasting"
        ):
            return []
        other = monitorings[record.day].scenarios
        pairs = ((today.scenarios, other), (other, today.scenarios))
        if signature(findings) != signature(blocking) or any(
            rate_jumps(one, [two], settings.max_rate_ratio) for one, two in pairs
        ):
            return []
    return [record.day for record in records]
