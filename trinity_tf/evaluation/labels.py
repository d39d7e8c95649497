"""Signs that a day's labels are not to be trusted, from its summary and those of earlier days."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from trinity_tf.evaluation.gate import MIN_CLICKS
from trinity_tf.evaluation.metrics import Scored, Slices, auc, average, copc

COLLAPSE = "ranking"  # Starts the key of a finding from `ranking_collapses`.

_Z = 4.0  # A false alarm costs a day's labels, and every scenario is tested every day.
_ESTABLISHED_DAYS = 3
_MIN_BASELINE_CLICKS = 30
_EAGER_RISE = 0.2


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

    @classmethod
    def of(cls, rows: Scored) -> "SliceSummary":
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
        if rows.rarer_class >= MIN_CLICKS:
            area = auc(rows)
            summary = replace(summary, auc=area.value, auc_error=area.error)
        return summary

    @property
    def rate(self) -> float:
        return self.clicks / self.rows


Summary = Mapping[str, SliceSummary]


def summarise(rows: Scored, scenarios: Slices) -> dict[str, SliceSummary]:
    return {name: SliceSummary.of(rows.where(mask)) for name, mask in scenarios.items()}


def rate_jumps(today: Summary, earlier: Sequence[Summary], max_ratio: float) -> dict[str, float]:
    """The established scenarios whose click rate jumped, each with its usual rate.

    A jump is both large (`max_ratio`) and far outside the noise, of the rate or of COPC.
    """
    jumps = {}
    for scenario, now in today.items():
        past = [day[scenario] for day in earlier if scenario in day]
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
        past = [day[scenario] for day in earlier if scenario in day]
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
        known = (day[scenario] for day in earlier if scenario in day)
        past = np.array([(day.auc, day.auc_error) for day in known if day.auc and day.auc_error])
        if now.auc is None or now.auc_error is None or not len(past):
            continue
        precision = 1 / past[:, 1] ** 2
        usual = float(np.average(past[:, 0], weights=precision))
        error = math.sqrt(now.auc_error**2 + 1 / precision.sum())
        if now.auc - 0.5 < (usual - 0.5) / 2 and usual - now.auc > _Z * error:
            collapses[scenario] = usual
    return collapses


def beats_chance(scenarios: Sequence[SliceSummary]) -> bool:
    """Whether any of these AUCs is clearly above one half."""
    return any(s.auc and s.auc_error and s.auc - 0.5 > _Z * s.auc_error for s in scenarios)


def _copc_moved(now: SliceSummary, past: Sequence[SliceSummary], max_ratio: float) -> bool:
    """The model accounts for who came that day, so its COPC is less noisy than the raw rate."""
    known = [(day.copc, day.copc_error / day.copc) for day in past if day.copc and day.copc_error]
    if not (known and now.copc and now.copc_error):
        return False
    usual, noise = np.median(known, axis=0)
    error = math.hypot(now.copc_error / now.copc, noise / math.sqrt(len(known)))
    return abs(math.log(now.copc / usual)) > max(_Z * error, math.log(max_ratio))


def _arcsine(rate: float) -> float:
    return 2 * math.asin(math.sqrt(rate))
