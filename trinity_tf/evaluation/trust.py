"""Whether a scenario's day may be trained on, given its findings and its earlier days.

A real change and a fault often look alike on one day. A change is believed when it lasts, when it
comes back each week, or when it is a rise that no known fault would give.
"""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from trinity_tf.evaluation import labels
from trinity_tf.evaluation.findings import Finding
from trinity_tf.evaluation.label_findings import COLLAPSE, FLOOD, LOST, RATE, label_findings
from trinity_tf.evaluation.labels import SliceSummary, Summary
from trinity_tf.schema.config import ValidationConfig

_BASELINE_DAYS = 7
_WEEKS_SEARCHED, _WEEKS_NEEDED = 4, 2


@dataclass(frozen=True)
class PastDay:
    """One scenario on one day that has been judged."""

    day: dt.date
    summary: SliceSummary
    findings: Sequence[Finding] = ()
    withheld: bool = False
    normal_from: dt.date | None = None  # Set on each of the days that made a change the new normal.

    @property
    def keys(self) -> set[str]:
        return _keys(self.findings)

    @property
    def is_unusual(self) -> bool:
        """Whether its click rate says nothing of the days to come."""
        return bool(self.keys & {RATE, LOST}) and self.normal_from is None


Track = Sequence[PastDay]  # One scenario's days, oldest first.


@dataclass(frozen=True)
class Belief:
    """Why a change is taken for real, and the earlier days that showed it too."""

    why: str
    days: list[dt.date] = field(default_factory=list)
    lasts: bool = False


@dataclass(frozen=True)
class Ruling:
    findings: list[Finding]
    withheld: list[str]
    released: dict[str, list[dt.date]]  # Earlier days.
    new_normal: dict[str, list[dt.date]]  # The days that make it, this one too.
    notes: list[str]


def normal_since(track: Track) -> dt.date | None:
    return max((past.normal_from for past in track if past.normal_from), default=None)


def usual_days(tracks: Mapping[str, Track]) -> list[Summary]:
    """Each scenario's last few trusted and ordinary days, since its last lasting change."""
    by_day: dict[dt.date, dict[str, SliceSummary]] = {}
    for name, track in tracks.items():
        since = normal_since(track) or dt.date.min
        usual = [p for p in track if p.day >= since and not p.withheld and not p.is_unusual]
        # Days without a click, on a scenario too small to tell at once, push no others out.
        clicked = [past.day for past in usual if past.summary.clicks][-_BASELINE_DAYS:]
        for past in usual:
            if not clicked or past.day >= clicked[0]:
                by_day.setdefault(past.day, {})[name] = past.summary
    return [by_day[day] for day in sorted(by_day)]


def rule_on(
    day: dt.date,
    today: Summary,
    tracks: Mapping[str, Track],
    settings: ValidationConfig,
    thorough: bool = True,
    parts: Summary | None = None,
) -> Ruling:
    """`parts` are some scenarios' late rows alone, whose fault the rest of the day could hide."""
    tracks = {name: [past for past in track if past.day < day] for name, track in tracks.items()}
    earlier = usual_days(tracks)
    ratio = settings.max_rate_ratio if thorough else None
    vouched = [name for name, track in tracks.items() if _is_vouched_for(track)]
    findings = label_findings(today, earlier, ratio, vouched)
    clear = {*today} - {f.scenario for f in findings if f.severity != "warning"}
    findings += [
        f for f in label_findings(parts or {}, earlier, ratio, vouched) if f.scenario in clear
    ]

    suspects = {
        name: PastDay(day, now, own)
        for name, now in today.items()
        if _keys(own := [finding for finding in findings if finding.scenario == name])
    }
    beliefs, notes = {}, []
    for name, now in suspects.items():
        usual = labels.days_of(name, earlier)
        if not _leaders(now) and (belief := _belief(now, tracks.get(name, ()), usual, settings)):
            beliefs[name] = belief
            notes.append(f"{belief.why}: {now.findings[0].message}")
    # A change that is real on the largest scenario needs less proof where it shows too.
    for name, now in suspects.items():
        leaders = _leaders(now) or _larger_and_alike(
            name, suspects, earlier, settings.max_rate_ratio
        )
        if name not in beliefs and leaders and leaders <= beliefs.keys():
            beliefs[name] = beliefs[min(leaders)]

    released = {name: _released(name, track, beliefs, suspects) for name, track in tracks.items()}
    return Ruling(
        findings=findings,
        withheld=[name for name in suspects if name not in beliefs],
        released={name: days for name, days in released.items() if days},
        new_normal={name: [*b.days, day] for name, b in beliefs.items() if b.lasts},
        notes=notes,
    )


def after(
    tracks: Mapping[str, Track], day: dt.date, today: Summary, ruling: Ruling
) -> dict[str, Track]:
    """The tracks with a day and its ruling added, or put in place of an earlier ruling."""
    result: dict[str, Track] = {}
    for name in {**tracks, **today}:
        days = {past.day: past for past in tracks.get(name, ())}
        if name in today:
            own = [finding for finding in ruling.findings if finding.scenario == name]
            since = days[day].normal_from if day in days else None
            days[day] = PastDay(day, today[name], own, name in ruling.withheld, since)
        for released in ruling.released.get(name, ()):
            days[released] = replace(days[released], withheld=False)
        for changed in days.keys() & ruling.new_normal.get(name, ()):
            days[changed] = replace(days[changed], normal_from=ruling.new_normal[name][0])
        result[name] = [days[one] for one in sorted(days)]
    return result


def _belief(
    now: PastDay, track: Track, usual: Sequence[SliceSummary], settings: ValidationConfig
) -> Belief | None:
    if LOST in now.keys:
        return None
    only_the_rate = _is_only_the_rate(now)
    if only_the_rate and (weeks := _same_weekdays(now, track, usual, settings.max_rate_ratio)):
        return Belief(f"This comes every {now.day:%A}, and is trusted", weeks)
    if only_the_rate and now.day in settings.holidays:
        return Belief("This is trusted, as the day is in validation.holidays")
    if days := _agreeing_days(now, track, settings):
        return Belief(f"The days since {days[0]} agree, and are the new normal", days, lasts=True)
    if now.keys == {RATE} and labels.is_real_rise(now.summary, usual):
        return Belief("This is trusted, as the added clicks look like the others")
    return None


def _is_only_the_rate(past: PastDay) -> bool:
    """A higher rate also makes more users click on nearly everything."""
    return past.keys == {RATE} or (past.keys == {RATE, FLOOD} and labels.is_even(past.summary))


def _same_weekdays(
    now: PastDay, track: Track, usual: Sequence[SliceSummary], max_ratio: float
) -> list[dt.date]:
    """The same day of earlier weeks, if enough of them left the usual rate as this one does."""
    weeks = {now.day - dt.timedelta(weeks=n + 1) for n in range(_WEEKS_SEARCHED)}
    normal = labels.pooled_rate(usual)
    alike = [
        past.day
        for past in track
        if past.day in weeks
        and (not past.keys or _is_only_the_rate(past))
        and abs(past.summary.rate - now.summary.rate) < abs(past.summary.rate - normal)
        and _agree(now.summary, past.summary, max_ratio)
    ]
    return alike if len(alike) >= _WEEKS_NEEDED else []


def _agreeing_days(now: PastDay, track: Track, settings: ValidationConfig) -> list[dt.date]:
    """The days just before this one, if there are enough and they all look like it."""

    def signature(past: PastDay) -> set[str]:
        return past.keys - {RATE, FLOOD, LOST}

    before = track[1 - settings.agreeing_days :]
    if len(before) + 1 < settings.agreeing_days:
        return []
    for past in before:
        is_alike = past.keys and past.normal_from is None and signature(past) == signature(now)
        is_lost = LOST in past.keys and past.withheld
        if (
            is_lost
            or not is_alike
            or not _agree(now.summary, past.summary, settings.max_rate_ratio)
        ):
            return []
    # A model that stopped working may mean new tastes or shuffled labels. Only the first teach.
    if COLLAPSE in now.keys and not labels.have_signal([p.summary for p in (*before, now)]):
        return []
    return [past.day for past in before]


def _agree(one: SliceSummary, other: SliceSummary, max_ratio: float) -> bool:
    pairs = (one, other), (other, one)
    return not any(labels.rate_jumps({"": a}, [{"": b}], max_ratio) for a, b in pairs)


def _is_vouched_for(track: Track) -> bool:
    """Whether a person accepted its last day without clicks, and little has changed since."""
    lost = [position for position, past in enumerate(track) if LOST in past.keys]
    if not lost or track[lost[-1]].withheld:
        return False
    since = track[lost[-1] + 1 :]
    return all(past.keys or not past.summary.clicks for past in since)


def _released(
    name: str, track: Track, beliefs: Mapping[str, Belief], suspects: Mapping[str, PastDay]
) -> list[dt.date]:
    """Its own days that bore a belief out, and those withheld only for another scenario's sake."""

    def is_believed(scenario: str, day: dt.date) -> bool:
        return scenario in beliefs and day in beliefs[scenario].days

    def is_free(past: PastDay) -> bool:
        if leaders := _leaders(past):
            return all(is_believed(leader, past.day) for leader in leaders)
        if not is_believed(name, past.day):
            return False
        return past.keys <= suspects[name].keys | {RATE} or _is_only_the_rate(past)

    return [past.day for past in track if past.withheld and past.keys and is_free(past)]


def _larger_and_alike(
    name: str, suspects: Mapping[str, PastDay], earlier: Sequence[Summary], max_ratio: float
) -> set[str]:
    """The largest suspect, if all that this one shows is a like change in rate."""
    largest = max(suspects, key=lambda other: suspects[other].summary.rows)
    if name == largest or suspects[name].keys != {RATE} or _leaders(suspects[largest]):
        return set()
    ours, theirs = (
        suspects[one].summary.rate / max(labels.pooled_rate(labels.days_of(one, earlier)), 1e-9)
        for one in (name, largest)
    )
    is_alike = (ours > 1) == (theirs > 1) and theirs / max_ratio < ours < theirs * max_ratio
    return {largest} if is_alike else set()


def _leaders(past: PastDay) -> set[str]:
    return {finding.shared_with for finding in past.findings if finding.shared_with}


def _keys(findings: Sequence[Finding]) -> set[str]:
    return {finding.key for finding in findings if finding.severity != "warning"}
