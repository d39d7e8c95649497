"""Signs that a day's labels are not to be trusted, from its summary and those of earlier days."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import logit, rel_entr

from trinity_tf.evaluation.gate import MIN_CLICKS
from trinity_tf.evaluation.metrics import Floats, Scored, Slices, auc, average, copc

SURELY_SOME = 15  # Expected clicks, or non-clicks, at which none at all is no accident.

_Z = 4.0  # A false alarm costs a day's labels, and every scenario is tested every day.
_ESTABLISHED_DAYS = 3
_MIN_BASELINE_CLICKS = 30
_EAGER_RISE = 0.2
_STOPPED = 0.1  # Of the usual clicks, or non-clicks.
_HOURS_Z, _HOURS_ODDS = 5.0, 4.0  # Every stretch of hours is tried.
_STRETCHES = list(combinations(range(25), 2))  # The first hour, and the one after the last.
_MAX_REAL_RISE, _REAL_RISE_Z = 2.0, 2.33
_MAX_SHARE_RISE = 0.03


@dataclass(frozen=True)
class SliceSummary:
    """One scenario on one day. The metrics are a model's on rows it had not seen, if any."""

    rows: int
    clicks: int
    dispersion: float  # How much users' habits inflate the variance of the click count.
    auc: float | None = None
    auc_error: float | None = None
    copc: float | None = None
    copc_error: float | None = None
    eager_clicks: int = 0  # By users who clicked on nearly all of several impressions.
    steady_copc: float | None = None  # Without the model's calibration within the day.
    steady_copc_error: float | None = None
    guest_share: float | None = None
    duplicate_share: float | None = None
    top_item_share: float | None = None  # Of the clicks, on the ten most clicked items.
    signal: float = 0  # In standard errors, how much the labels depend on the user or the item.
    # A visit is one user in one hour, and its clicks are its click rate, so that no user sways it.
    hourly_visits: tuple[int, ...] = ()
    hourly_clicks: tuple[float, ...] = ()

    @classmethod
    def of(cls, rows: Scored, steady: Floats | None = None) -> "SliceSummary":
        """Predictions that are NaN, or too few clicks, leave the metrics out."""
        size, rate = len(rows.label), average(rows, rows.label)
        binomial = rate.value * (1 - rate.value) / size
        views, clicks = np.bincount(rows.user), np.bincount(rows.user, rows.label)
        summary = cls(
            rows=size,
            clicks=int(clicks.sum()),
            dispersion=max(rate.error**2 / binomial, 1) if binomial else 1,
            eager_clicks=int(clicks[(clicks >= 3) & (clicks >= 0.8 * views)].sum()),
        )
        if np.isnan(rows.p).any():
            return summary
        if max(rows.p.sum(), summary.clicks) >= MIN_CLICKS:
            ratio = copc(rows)
            summary = replace(summary, copc=ratio.value, copc_error=ratio.error)
        unmoved = rows if steady is None else replace(rows, p=steady)
        if max(unmoved.p.sum(), summary.clicks) >= MIN_CLICKS:
            ratio = copc(unmoved)
            summary = replace(summary, steady_copc=ratio.value, steady_copc_error=ratio.error)
        if rows.rarer_class >= MIN_CLICKS:
            area = auc(rows)
            summary = replace(summary, auc=area.value, auc_error=area.error)
        return summary

    @property
    def rate(self) -> float:
        return self.clicks / self.rows


Summary = Mapping[str, SliceSummary]


class Usual(NamedTuple):
    value: float
    error: float


class OddHours(NamedTuple):
    hours: range
    inside: float  # Click rates.
    outside: float


def summarise(rows: Scored, scenarios: Slices) -> dict[str, SliceSummary]:
    return {name: SliceSummary.of(rows.where(mask)) for name, mask in scenarios.items()}


def days_of(scenario: str, days: Sequence[Summary]) -> list[SliceSummary]:
    return [day[scenario] for day in days if scenario in day]


def pooled_rate(days: Sequence[SliceSummary]) -> float:
    return sum(day.clicks for day in days) / max(sum(day.rows for day in days), 1)


def usual_auc(days: Sequence[SliceSummary]) -> Usual | None:
    known = np.array([(day.auc, day.auc_error) for day in days if day.auc and day.auc_error])
    if not len(known):
        return None
    precision = 1 / known[:, 1] ** 2
    return Usual(float(np.average(known[:, 0], weights=precision)), precision.sum() ** -0.5)


def labels_stopped(now: SliceSummary, past: Sequence[SliceSummary]) -> float | None:
    """The usual rate, if next to none of the expected clicks or non-clicks came.

    The days without a click just before this one add to the evidence.
    """
    last_clicked = max(position for position, day in enumerate(past) if day.clicks)
    before, silent = past[: last_clicked + 1], past[last_clicked + 1 :]
    usual = pooled_rate(before)
    dispersion = np.average([day.dispersion for day in before], weights=[d.rows for d in before])
    known_rows = sum(day.rows for day in before)
    rows = now.rows + sum(day.rows for day in silent)
    for seen, among, share in (
        (now.clicks, rows, usual),
        (now.rows - now.clicks, now.rows, 1 - usual),
    ):
        error = math.sqrt(dispersion * (1 / among + 1 / known_rows))
        is_sure = _arcsine(share) - _arcsine(seen / among) > _Z * error
        if is_sure and among * share >= SURELY_SOME and seen < _STOPPED * among * share:
            return usual
    return None


def rate_jumps(today: Summary, earlier: Sequence[Summary], max_ratio: float) -> dict[str, float]:
    """The established scenarios whose click rate jumped, each with its usual rate.

    A jump is both large (`max_ratio`) and far outside the noise, of the rate or of COPC.
    """
    jumps = {}
    for scenario, now in today.items():
        past = days_of(scenario, earlier)
        rows, clicks = sum(day.rows for day in past), sum(day.clicks for day in past)
        if not past or len(past) < min(_ESTABLISHED_DAYS, len(earlier)):
            continue
        if min(clicks, rows - clicks) < _MIN_BASELINE_CLICKS:
            continue
        usual = clicks / rows
        if usual / max_ratio <= now.rate <= usual * max_ratio:
            continue
        # On the arcsine scale a binomial rate's variance is 1 / rows, even at a rate of zero.
        dispersion = np.average([day.dispersion for day in past], weights=[d.rows for d in past])
        gaps = [(_arcsine(day.rate) - _arcsine(usual)) ** 2 - dispersion / day.rows for day in past]
        swings = max(np.average(gaps, weights=[day.rows for day in past]), 0)
        variance = dispersion * (1 / now.rows + 1 / rows) + swings
        if abs(_arcsine(now.rate) - _arcsine(usual)) > _Z * math.sqrt(variance) or _copc_moved(
            now, past, max_ratio
        ):
            jumps[scenario] = usual
    return jumps


def click_floods(today: Summary, earlier: Sequence[Summary]) -> dict[str, float]:
    """The scenarios where users who click on nearly everything gained a fifth of the clicks.

    On a small or young scenario, bots show this way before the click rate's jump is certain. The
    result gives their share.
    """
    floods = {}
    for scenario, now in today.items():
        past = days_of(scenario, earlier)
        clicks = sum(day.clicks for day in past)
        if clicks >= _MIN_BASELINE_CLICKS:
            usual = sum(day.eager_clicks for day in past) / clicks
        else:  # Such users are natural where the rate is high.
            usual = 2 * (now.clicks - now.eager_clicks) / max(now.rows - now.eager_clicks, 1)
        share = now.eager_clicks / max(now.clicks, 1)
        if earlier and now.eager_clicks >= _MIN_BASELINE_CLICKS and share > usual + _EAGER_RISE:
            floods[scenario] = share
    return floods


def ranking_collapses(today: Summary, earlier: Sequence[Summary]) -> dict[str, float]:
    """The scenarios where AUC lost over half its lead on chance, each with its usual AUC.

    Shuffled labels leave every rate as it was; this is how they show.
    """
    collapses = {}
    for scenario, now in today.items():
        usual = usual_auc(days_of(scenario, earlier))
        if now.auc is None or now.auc_error is None or usual is None:
            continue
        error = math.hypot(now.auc_error, usual.error)
        if now.auc - 0.5 < (usual.value - 0.5) / 2 and usual.value - now.auc > _Z * error:
            collapses[scenario] = usual.value
    return collapses


def odd_hours(today: Summary, earlier: Sequence[Summary]) -> dict[str, OddHours]:
    """The scenarios with a stretch of hours unlike the rest of the day, and unlike their habit."""
    found = {}
    for scenario, now in today.items():
        past = [day for day in days_of(scenario, earlier) if day.hourly_visits]
        if not past or not now.hourly_visits:
            continue
        visits, clicks = _inside_and_outside([now])
        rates = clicks / np.maximum(visits, 1)
        overall = clicks[:, 0].sum() / visits[:, 0].sum()
        if not 0 < overall < 1:
            continue
        surprise = 2 * (visits * (rel_entr(rates, overall) + rel_entr(1 - rates, 1 - overall))).sum(
            0
        )
        contrast, habit = _contrast(visits, clicks), _contrast(*_inside_and_outside(past))
        is_odd = np.minimum(abs(contrast), abs(contrast - habit)) > math.log(_HOURS_ODDS)
        worst = int(np.argmax(surprise * is_odd))
        if is_odd[worst] and surprise[worst] > _HOURS_Z**2:
            found[scenario] = OddHours(range(*_STRETCHES[worst]), *rates[:, worst].tolist())
    return found


def have_signal(days: Sequence[SliceSummary]) -> bool:
    """Whether the labels depend on the user or the item, as shuffled ones do not."""
    return sum(day.signal for day in days) / math.sqrt(len(days)) > _Z


def is_even(now: SliceSummary) -> bool:
    """Whether the typical visit has the click rate of the whole, which a few bots would part."""
    return bool(now.hourly_visits) and _visit_rate([now]) > 0.9 * now.rate


def is_real_rise(now: SliceSummary, past: Sequence[SliceSummary]) -> bool:
    """Whether a higher click rate bears the mark of no fault that raises one.

    There is no such test for a fall: clicks lost at random leave a day like one with fewer clicks.
    """
    usual, rise = usual_auc(past), now.rate / max(pooled_rate(past), 1e-9)
    if usual is None or now.auc is None or now.auc_error is None or not 1 < rise <= _MAX_REAL_RISE:
        return False
    if not all(day.hourly_visits for day in past):
        return False
    # False clicks fall anywhere, so they would shrink the model's lead over chance by `rise`.
    diluted = 0.5 + (usual.value - 0.5) / rise
    error = math.hypot(now.auc_error, usual.error / rise)
    still_ranks = now.auc > max(diluted + _REAL_RISE_Z * error, (diluted + usual.value) / 2)
    # A few bots would leave the typical visit as it was, and many would bring their own rows.
    is_shared = _visit_rate([now]) > rise**0.75 * _visit_rate(past)
    # Losing unclicked rows would raise the rate, with no more clicks than on a busy day.
    rows = [day.rows for day in past]
    has_usual_rows = max(rows) / rise**0.5 < now.rows < np.median(rows) * rise**0.4
    has_usual_shares = all(
        getattr(now, name) <= max(getattr(day, name) for day in past) + _MAX_SHARE_RISE
        for name in ("duplicate_share", "top_item_share")
    )
    return bool(still_ranks and is_shared and has_usual_rows and has_usual_shares)


def _visit_rate(days: Sequence[SliceSummary]) -> float:
    return sum(sum(d.hourly_clicks) for d in days) / sum(sum(d.hourly_visits) for d in days)


def _inside_and_outside(days: Sequence[SliceSummary]) -> Floats:
    """[visits or clicks, inside or outside, stretch]."""
    hourly = np.sum([(day.hourly_visits, day.hourly_clicks) for day in days], axis=0)
    running = np.pad(hourly.cumsum(axis=1), [(0, 0), (1, 0)])
    start, stop = np.transpose(_STRETCHES)
    inside = running[:, stop] - running[:, start]
    visits, clicks = np.stack([inside, running[:, -1:] - inside], axis=1)
    return np.stack([visits, clicks.clip(0, visits)])  # Rounding may stray outside.


def _contrast(visits: Floats, clicks: Floats) -> Floats:
    """The log odds ratio of inside to outside. Where there are few visits it is near zero."""
    overall = (clicks[:, 0].sum() + 0.5) / (visits[:, 0].sum() + 1)
    prior = 1 / min(overall, 1 - overall)
    inside, outside = logit((clicks + prior * overall) / (visits + prior))
    return inside - outside


def _copc_moved(now: SliceSummary, past: Sequence[SliceSummary], max_ratio: float) -> bool:
    """The model accounts for who came that day, so its COPC is less noisy than the raw rate."""

    def steady(day: SliceSummary) -> tuple[float, float] | None:
        """With its relative error. Earlier releases stored just the one COPC."""
        value, error = day.steady_copc or day.copc, day.steady_copc_error or day.copc_error
        return (value, error / value) if value and error else None

    known, today = [pair for pair in map(steady, past) if pair], steady(now)
    if not (known and today):
        return False
    value, own_noise = today
    usual, noise = np.median(known, axis=0)
    error = math.hypot(own_noise, noise / math.sqrt(len(known)))
    # A move towards 1 is the model learning the scenario, as it does after a launch.
    move = min(abs(math.log(value / usual)), abs(math.log(value)))
    return move > max(_Z * error, math.log(max_ratio))


def _arcsine(rate: float) -> float:
    return 2 * math.asin(math.sqrt(rate))
