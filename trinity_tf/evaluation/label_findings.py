"""A day's findings about each scenario's labels, and how far a fault seems to reach."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from trinity_tf.evaluation import labels
from trinity_tf.evaluation.findings import Finding
from trinity_tf.evaluation.labels import SliceSummary, Summary

LOST, RATE, HOURS, FLOOD = "lost labels", "rate", "hours", "flood"
COLLAPSE, DUPLICATES, GUESTS = "ranking", "duplicates", "guests"

_SHARE_RISE, _MIN_ROWS = 0.1, 30  # Of guests, or of repeated rows.
_NEW_RATE_FACTOR = 0.1  # A new surface may have this fraction of the others' click rate.

# Log-likelihood ratios, of a fault against none.
_FROM_MOST_ROWS = -1.0  # What the other scenarios need together, to share a fault of most rows,
_FROM_FEW_ROWS = 4.0  # or one of fewer.
_CLEARED = -4.0  # One scenario's own, below which it is spared.

# How much likelier a scenario's day is with a given fault than without, given its usual days.
Evidence = Callable[[SliceSummary, Sequence[SliceSummary]], float]


@dataclass(frozen=True)
class _Sign:
    key: str
    scenario: str
    message: str
    evidence: Evidence | None = None  # None for a fault that stays on its scenario.
    severity: Literal["broken", "lasting", "warning"] = "lasting"

    def finding(self) -> Finding:
        return Finding(
            key=self.key, severity=self.severity, message=self.message, scenario=self.scenario
        )


def label_findings(
    today: Summary,
    earlier: Sequence[Summary],
    max_ratio: float | None,
    vouched: Collection[str] = (),
) -> list[Finding]:
    """`earlier` holds each scenario's usual days.

    Without a `max_ratio`, only lost labels and lost ids are looked for. A person has `vouched` that
    some scenarios do have next to no clicks.
    """
    signs = [sign for sign in _lost_labels(today, earlier) if sign.scenario not in vouched]
    signs += _risen_shares(today, earlier, GUESTS)
    if max_ratio:
        signs += _risen_shares(today, earlier, DUPLICATES)
        signs += _changes(today, earlier, max_ratio)
    lost = {sign.scenario for sign in signs if sign.severity == "broken"}
    signs = [sign for sign in signs if sign.key == LOST or sign.scenario not in lost]
    return [*(sign.finding() for sign in signs), *_shared(signs, today, earlier)]


def _lost_labels(today: Summary, earlier: Sequence[Summary]) -> Iterator[_Sign]:
    """Never the new normal, however long it lasts."""
    everywhere = [summary for day in (*earlier, today) for summary in day.values()]
    clicked = [summary for summary in everywhere if summary.clicks]
    for name, now in today.items():
        past = labels.days_of(name, earlier)
        count = f"{now.clicks:,} clicks in {now.rows:,} rows"
        if any(day.clicks for day in past):
            if usual := labels.labels_stopped(now, past):
                what = "have stopped" if now.rate < usual else "are stuck"
                message = f"Clicks on {name} {what}: {count}, against a usual {usual:.2%}."
                yield _Sign(LOST, name, message, _rate_evidence(now.rate, usual), "broken")
        elif not now.clicks and clicked:
            rows = now.rows + sum(day.rows for day in past)
            expected = rows * labels.pooled_rate(clicked)
            message = f"Scenario {name} has had no click in {rows:,} rows; are its clicks logged?"
            if _NEW_RATE_FACTOR * expected >= labels.SURELY_SOME:
                yield _Sign(LOST, name, message, severity="broken")
            elif expected >= labels.SURELY_SOME:
                yield _Sign(LOST, name, message, severity="warning")
        elif now.clicks == now.rows >= 2 * labels.SURELY_SOME:
            yield _Sign(LOST, name, f"Clicks on {name} are stuck: {count}.", severity="broken")


def _risen_shares(today: Summary, earlier: Sequence[Summary], key: str) -> Iterator[_Sign]:
    """Guests and repeats are normal, but a broken join or a second export makes many more."""
    field, what, doubt = {
        GUESTS: ("guest_share", "have no user_id", "were the ids lost"),
        DUPLICATES: ("duplicate_share", "repeat another row", "was the day exported twice"),
    }[key]

    def highest(days: Sequence[SliceSummary]) -> float | None:
        shares = (getattr(day, field) for day in days)
        return max((share for share in shares if share is not None), default=None)

    def evidence(rise: float) -> Evidence:
        def weigh(now: SliceSummary, past: Sequence[SliceSummary]) -> float:
            usual = highest(past) or 0
            return _binomial(getattr(now, field) * now.rows, now.rows, usual, usual + rise)

        return weigh

    for name, now in today.items():
        share, usual = getattr(now, field), highest(labels.days_of(name, earlier))
        if share is None or usual is None:
            continue
        if share - usual > _SHARE_RISE and (share - usual) * now.rows >= _MIN_ROWS * now.dispersion:
            message = (
                f"{share:.0%} of the rows on {name} {what}, against at most {usual:.0%} on "
                f"earlier days; {doubt}?"
            )
            yield _Sign(key, name, message, evidence(share - usual))


def _changes(today: Summary, earlier: Sequence[Summary], max_ratio: float) -> Iterator[_Sign]:
    for name, usual in labels.rate_jumps(today, earlier, max_ratio).items():
        rate = today[name].rate
        verb, doubt = ("rose", "bots or a burst") if rate > usual else ("fell", "lost clicks")
        message = (
            f"The click rate on {name} {verb} from {usual:.2%} to {rate:.2%}, which may be {doubt}."
        )
        yield _Sign(RATE, name, message, _rate_evidence(rate, usual))
    for name, odd in labels.odd_hours(today, earlier).items():
        message = (
            f"From {odd.hours.start}:00 to {odd.hours.stop}:00 the click rate on {name} was "
            f"{odd.inside:.2%}, against {odd.outside:.2%} in the other hours, which may be "
            f"{'a burst' if odd.inside > odd.outside else 'an outage'}."
        )
        yield _Sign(HOURS, name, message, _hours_evidence(odd))
    for name, share in labels.click_floods(today, earlier).items():
        message = (
            f"{share:.0%} of the clicks on {name} come from users who click on nearly everything, "
            "which may be bots."
        )
        yield _Sign(FLOOD, name, message)
    for name, usual in labels.ranking_collapses(today, earlier).items():
        message = (
            f"The serving model's AUC on {name} fell from {usual:.3f} to {today[name].auc:.3f}, "
            "which may be labels on the wrong rows."
        )
        yield _Sign(COLLAPSE, name, message, _collapse_evidence)


def _shared(signs: list[_Sign], today: Summary, earlier: Sequence[Summary]) -> Iterator[Finding]:
    """A fault of the whole log shows only on the scenarios that are large enough.

    So the others are asked a question that needs fewer rows: is that same fault likelier than none?
    """
    signs = [sign for sign in signs if sign.severity != "warning"]
    rows = sum(summary.rows for summary in today.values())
    for key in dict.fromkeys(sign.key for sign in signs):
        alike = {sign.scenario: sign for sign in signs if sign.key == key}
        largest = alike[max(alike, key=lambda name: today[name].rows)]
        if largest.evidence is None:
            continue
        evidence = {
            name: largest.evidence(now, labels.days_of(name, earlier))
            for name, now in today.items()
            if name not in alike
        }
        has_most_rows = sum(today[name].rows for name in alike) > rows / 2
        needed = _FROM_MOST_ROWS if has_most_rows else _FROM_FEW_ROWS
        is_general = sum(evidence.values()) > needed or (has_most_rows and len(alike) > 1)
        for name, own in evidence.items():
            if is_general and own > _CLEARED and all(sign.scenario != name for sign in signs):
                message = f"What shows on {largest.scenario} may hold on {name} too."
                shared = {"scenario": name, "message": message, "shared_with": largest.scenario}
                yield largest.finding().model_copy(update=shared)


def _rate_evidence(rate: float, usual: float) -> Evidence:
    def weigh(now: SliceSummary, past: Sequence[SliceSummary]) -> float:
        if not any(day.clicks for day in past):
            return 0
        own = labels.pooled_rate(past)
        dispersion = max(day.dispersion for day in past)
        return _binomial(now.clicks, now.rows, own, _moved(own, usual, rate)) / dispersion

    return weigh


def _hours_evidence(odd: labels.OddHours) -> Evidence:
    def weigh(now: SliceSummary, _: Sequence[SliceSummary]) -> float:
        inside = slice(odd.hours.start, odd.hours.stop)
        visits, clicks = sum(now.hourly_visits[inside]), sum(now.hourly_clicks[inside])
        own = (sum(now.hourly_clicks) - clicks) / max(sum(now.hourly_visits) - visits, 1)
        return _binomial(clicks, visits, own, _moved(own, odd.outside, odd.inside))

    return weigh


def _collapse_evidence(now: SliceSummary, past: Sequence[SliceSummary]) -> float:
    usual = labels.usual_auc(past)
    if usual is None or now.auc is None or not now.auc_error:
        return 0
    variance = now.auc_error**2 + usual.error**2
    return ((now.auc - usual.value) ** 2 - (now.auc - 0.5) ** 2) / (2 * variance)


def _moved(own: float, before: float, after: float) -> float:
    """The rate `own`, under what took another from `before` to `after`."""
    if after < before:
        return own * after / before
    if after > (1 + 9 * before) / 10:  # Stuck at 1.
        return after
    return own * after / max(before, 1e-9)


def _binomial(hits: float, trials: float, usual: float, faulty: float) -> float:
    usual, faulty = (min(max(share, 1e-4), 1 - 1e-4) for share in (usual, faulty))
    return hits * math.log(faulty / usual) + (trials - hits) * math.log((1 - faulty) / (1 - usual))
