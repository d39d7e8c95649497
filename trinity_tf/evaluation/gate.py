"""Whether a candidate may replace the deployed model. docs/gate.md gives the reasons."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from trinity_tf.evaluation.metrics import (
    Estimate,
    Floats,
    Scored,
    Slices,
    auc,
    copc,
    has_both_classes,
    log_loss,
    slate_auc,
)

MIN_CLICKS = 10  # Of each class, for a slice to count as evidence.

# A candidate may trail by this many standard errors of the paired difference, but never by more
# than the cap: a diverged model's errors are wide, and must not excuse it.
_OVERALL_Z, _OVERALL_AUC_CAP, _LOSS_CAP = 1.645, 0.01, 0.02
_SCENARIO_Z, _SCENARIO_AUC_CAP = 2.576, 0.08  # Wider, as there are many scenarios.
_COPC_Z, _MIN_DELTA = 2.0, 0.03

# A reaction is rare and its head noisy, so it holds a model back only when it is clearly worse.
MIN_REACTIONS = 30
_REACTION_AUC_RANGE = (0.01, _SCENARIO_AUC_CAP)  # The least and the greatest tolerance.
_REACTION_LOSS_RANGE = (0.02, 0.2)  # As shares of the reference's.

_MIN_SLATES = 30  # With a click and a non-click.

# The deployed model is far worse on a scenario if the candidate surely cuts its log loss by this
# share. That outweighs a failed check on another, where the loss rises by a fraction as much.
_FAR_WORSE, _OUTWEIGHED = 0.05, 1 / 3

Metric = Literal["AUC", "AUC within a request", "COPC", "log loss"]
Status = Literal["pass", "fail", "outweighed", "insufficient evidence"]


@dataclass(frozen=True)
class Steady:
    """Predictions without calibration within the day, which would hide a model's own bias."""

    candidate: Floats
    references: Mapping[str, Floats]
    ordinary: NDArray[np.bool_]  # The rows of days whose click rate is the one to expect.


@dataclass(frozen=True)
class Check:
    """One comparison. `scenario` is None for all rows; a number is None where it is undefined."""

    metric: Metric
    scenario: str | None
    against: str
    status: Status
    candidate: float | None = None
    reference: float | None = None
    tolerance: float | None = None
    interval: tuple[float, float] | None = None  # 95%, of candidate - reference.
    reaction: str | None = None  # None for the click.

    @property
    def title(self) -> str:
        return self.metric if self.reaction is None else f"{self.metric} of {self.reaction}"

    @property
    def worse_by(self) -> float | None:
        """What the tolerance bounds. It is negative where the candidate is the better."""
        if self.candidate is None or self.reference is None:
            return None
        if self.metric == "COPC":
            return abs(1 - self.candidate) - abs(1 - self.reference)
        rise = self.candidate - self.reference
        return rise if self.metric == "log loss" else -rise

    def __str__(self) -> str:
        where = "overall" if self.scenario is None else f"on {self.scenario}"
        digits = 2 if self.metric == "COPC" else 4
        return (
            f"{self.title} {where} is {self.candidate:.{digits}f} against "
            f"{self.reference:.{digits}f} for {self.against}"
        )


@dataclass(frozen=True)
class Decision:
    promote: bool
    reason: str
    checks: list[Check]


def judge_first(candidate: Scored, base_rates: Floats) -> Decision:
    """With nothing deployed, the candidate must beat predicting each scenario's base rate."""
    new, old = log_loss(candidate), log_loss(replace(candidate, p=base_rates))
    check = _check("log loss", None, "the base rates", new, old, new.value < old.value, 0)
    return _decide([check], f"First model: {check}.")


def judge(
    candidate: Scored,
    references: Mapping[str, Floats],
    scenarios: Slices,
    steady: Steady | None = None,
    slates: NDArray[np.integer] | None = None,
    reactions: Sequence[Check] = (),
) -> Decision:
    """Accepts a candidate that is no worse than each reference, overall and in every scenario.

    The first reference is the deployed model. `slates` gives each row's request as a code.
    `reactions` come from `check_reaction`, and decide like any overall check.
    """
    steady = steady or Steady(candidate.p, references, np.ones(len(candidate.p), bool))
    unmoved = replace(candidate, p=steady.candidate)
    ordinary = {name: rows & steady.ordinary for name, rows in scenarios.items()}
    checks: list[Check] = []
    for name, p in references.items():
        reference = replace(candidate, p=p)
        checks += _compare(candidate, reference, name, scenarios)
        checks += _calibration(
            unmoved, replace(candidate, p=steady.references[name]), name, ordinary
        )
        if slates is not None:
            checks += _order_in_slates(candidate, reference, name, scenarios, slates)
    checks += reactions
    outweighed = _outweighed(checks, unmoved, steady.references, scenarios)
    return outweighed or _decide(checks, f"No worse on held-out rows: {checks[0]}.")


def check_reaction(
    reaction: str, candidate: Scored, against: str, theirs: Floats, ordinary: NDArray[np.bool_]
) -> list[Check]:
    """AUC, log loss and COPC of one reaction's head, on the rows whose label is not NaN."""
    is_known = ~np.isnan(candidate.label)
    reference = replace(candidate, p=theirs).where(is_known)
    candidate, ordinary = candidate.where(is_known), ordinary[is_known]
    if candidate.rarer_class < MIN_REACTIONS:
        checks = [Check("AUC", None, against, "insufficient evidence")]
    else:
        new, old = auc(candidate), auc(reference)
        tolerance = np.clip(_SCENARIO_Z * (new - old).error, *_REACTION_AUC_RANGE)
        passed = new.value >= old.value - tolerance
        checks = [_check("AUC", None, against, new, old, passed, tolerance)]
        new, old = log_loss(candidate), log_loss(reference)
        share = np.clip(_SCENARIO_Z * (new - old).error / old.value, *_REACTION_LOSS_RANGE)
        passed = new.value <= old.value * (1 + share)
        checks.append(_check("log loss", None, against, new, old, passed, share * old.value))
    candidate, reference = candidate.where(ordinary), reference.where(ordinary)
    if max(candidate.label.sum(), candidate.p.sum()) < MIN_REACTIONS:
        checks.append(Check("COPC", None, against, "insufficient evidence"))
    else:
        checks.append(_copc(candidate, reference, None, against, _delta(candidate)))
    return [replace(check, reaction=reaction) for check in checks]


def judge_as_paper(
    candidate: Scored,
    against: str,
    deployed: Floats,
    scenarios: Slices,
    delta: float,
    steady: Steady | None = None,
) -> Decision:
    """Algorithm 1: AUC must rise, and no scenario's COPC may move more than `delta` away from 1."""
    reference = replace(candidate, p=deployed)
    new, old = auc(candidate), auc(reference)
    checks = [_check("AUC", None, against, new, old, new.value > old.value, 0)]
    if steady:
        candidate = replace(candidate, p=steady.candidate)
        reference = replace(candidate, p=steady.references[against])
    for scenario, rows in scenarios.items():
        checks.append(_copc(candidate.where(rows), reference.where(rows), scenario, against, delta))
    return _decide(checks, f"Better on the day's rows: {checks[0]}.")


def _compare(candidate: Scored, reference: Scored, name: str, scenarios: Slices) -> Iterator[Check]:
    yield _auc(candidate, reference, None, name, _OVERALL_Z, _OVERALL_AUC_CAP)
    new, old = log_loss(candidate), log_loss(reference)
    tolerance = min(_OVERALL_Z * (new - old).error, _LOSS_CAP * old.value)
    yield _check("log loss", None, name, new, old, new.value <= old.value + tolerance, tolerance)
    for scenario, rows in scenarios.items():
        ours, theirs = candidate.where(rows), reference.where(rows)
        if ours.rarer_class < MIN_CLICKS:
            yield Check("AUC", scenario, name, "insufficient evidence")
        else:
            yield _auc(ours, theirs, scenario, name, _SCENARIO_Z, _SCENARIO_AUC_CAP)


def _calibration(
    candidate: Scored, reference: Scored, name: str, scenarios: Slices
) -> Iterator[Check]:
    for scenario, rows in scenarios.items():
        ours, theirs = candidate.where(rows), reference.where(rows)
        # Predicting many clicks where there were few is evidence too. Without this, a candidate
        # could be wrong by any factor on a new surface.
        if max(ours.label.sum(), ours.p.sum()) < MIN_CLICKS:
            yield Check("COPC", scenario, name, "insufficient evidence")
        else:
            yield _copc(ours, theirs, scenario, name, _delta(ours))


def _order_in_slates(
    candidate: Scored, reference: Scored, name: str, scenarios: Slices, slates: NDArray[np.integer]
) -> Iterator[Check]:
    """AUC over all rows also rewards telling users apart, which changes no slate's order."""
    is_mixed = has_both_classes(candidate, slates)
    parts: dict[str | None, NDArray[np.bool_]] = {None: is_mixed}
    if len(scenarios) > 1:
        parts |= {scenario: rows & is_mixed for scenario, rows in scenarios.items()}
    for scenario, rows in parts.items():
        if len(np.unique(slates[rows])) >= _MIN_SLATES:
            new, old = (slate_auc(one.where(rows), slates[rows]) for one in (candidate, reference))
            tolerance = min(_SCENARIO_Z * (new - old).error, _SCENARIO_AUC_CAP)
            passed = new.value >= old.value - tolerance
            yield _check("AUC within a request", scenario, name, new, old, passed, tolerance)


def _outweighed(
    checks: list[Check], candidate: Scored, references: Mapping[str, Floats], scenarios: Slices
) -> Decision | None:
    """Accepts a candidate that fails only on slices, if keeping the deployed model is far worse."""
    failed = [check for check in checks if check.status == "fail"]
    if not failed or any(check.scenario is None for check in failed):
        return None

    def gain(scenario: str, against: str) -> Estimate:
        """The share of the reference's log loss that the candidate saves."""
        ours = candidate.where(scenarios[scenario])
        old = log_loss(replace(ours, p=references[against][scenarios[scenario]]))
        saved = old - log_loss(ours)
        return Estimate(saved.value / old.value, saved.influence / old.value)

    deployed = next(iter(references))
    judged = [c.scenario for c in checks if c.metric == "COPC" and c.candidate is not None]
    gains = {name: gain(name, deployed) for name in filter(None, judged)}
    sure = {name: g.value - _SCENARIO_Z * g.error for name, g in gains.items()}
    best = max(sure, key=sure.__getitem__, default=None)
    if best is None or sure[best] < _FAR_WORSE:
        return None
    harm = max(-gain(check.scenario, check.against).value for check in failed if check.scenario)
    overall = log_loss(replace(candidate, p=references[deployed])) - log_loss(candidate)
    if harm > _OUTWEIGHED * gains[best].value or overall.value <= 0:
        return None
    reason = (
        f"Far better on {best}, with {gains[best].value:.0%} less log loss than {deployed}. "
        f"That outweighs a lost check: {failed[0]}."
    )
    return Decision(
        True, reason, [replace(c, status="outweighed") if c in failed else c for c in checks]
    )


def _delta(rows: Scored) -> float:
    """From the clicks' relative error, or the predictions' where there are too few clicks."""
    ratio = copc(rows)
    predicted_error = np.sqrt(rows.p @ (1 - rows.p)) / max(rows.p.sum(), 1)
    noise = max(ratio.error, predicted_error) / max(ratio.value, 1)
    return max(_COPC_Z * noise, _MIN_DELTA)


def _auc(
    candidate: Scored, reference: Scored, scenario: str | None, name: str, z: float, cap: float
) -> Check:
    new, old = auc(candidate), auc(reference)
    tolerance = min(z * (new - old).error, cap)
    return _check("AUC", scenario, name, new, old, new.value >= old.value - tolerance, tolerance)


def _copc(
    candidate: Scored, reference: Scored, scenario: str | None, name: str, delta: float
) -> Check:
    new, old = copc(candidate), copc(reference)
    passed = abs(1 - new.value) <= abs(1 - old.value) + delta
    return _check("COPC", scenario, name, new, old, passed, delta)


def _check(
    metric: Metric,
    scenario: str | None,
    against: str,
    new: Estimate,
    old: Estimate,
    passed: bool,
    tolerance: float,
) -> Check:
    status: Status = "pass" if passed else "fail"
    numbers = new.value, old.value, float(tolerance), (new - old).interval
    return Check(metric, scenario, against, status, *numbers)


def _decide(checks: list[Check], praise: str) -> Decision:
    failed = [check for check in checks if check.status == "fail"]
    if not failed:
        return Decision(True, praise, checks)
    more = f", and {len(failed) - 1} more checks failed" if len(failed) > 2 else ""
    more = f", and {failed[1]}" if len(failed) == 2 else more
    return Decision(False, f"The candidate lost: {failed[0]}{more}.", checks)
