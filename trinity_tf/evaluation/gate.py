"""Whether a candidate may replace the deployed model. docs/gate.md gives the reasons."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from trinity_tf.evaluation.metrics import Estimate, Floats, Scored, Slices, auc, copc, log_loss

MIN_CLICKS = 10  # Of each class, for a slice to count as evidence.

# A candidate may trail by this many standard errors of the paired difference, but never by more
# than the cap: a diverged model's errors are wide, and must not excuse it.
_OVERALL_Z, _OVERALL_AUC_CAP, _LOSS_CAP = 1.645, 0.01, 0.02
_SCENARIO_Z, _SCENARIO_AUC_CAP = 2.576, 0.08  # Wider, as there are many scenarios.
_COPC_Z, _MIN_DELTA = 2.0, 0.03

Status = Literal["pass", "fail", "insufficient evidence"]


@dataclass(frozen=True)
class Check:
    """One comparison. `scenario` is None for all rows; a number is None where it is undefined."""

    metric: Literal["AUC", "COPC", "log loss"]
    scenario: str | None
    against: str
    status: Status
    candidate: float | None = None
    reference: float | None = None
    tolerance: float | None = None
    interval: tuple[float, float] | None = None  # 95%, of candidate - reference.

    def __str__(self) -> str:
        where = "overall" if self.scenario is None else f"on {self.scenario}"
        digits = 2 if self.metric == "COPC" else 4
        return (
            f"{self.metric} {where} is {self.candidate:.{digits}f} against "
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


def judge(candidate: Scored, references: Mapping[str, Floats], scenarios: Slices) -> Decision:
    """Accepts a candidate that is no worse than each reference, overall and in every scenario."""
    checks = [
        check
        for name, p in references.items()
        for check in _compare(candidate, replace(candidate, p=p), name, scenarios)
    ]
    return _decide(checks, f"No worse on held-out rows: {checks[0]}.")


def judge_as_paper(
    candidate: Scored, against: str, deployed: Floats, scenarios: Slices, delta: float
) -> Decision:
    """Algorithm 1: AUC must rise, and no scenario's COPC may move more than `delta` away from 1."""
    reference = replace(candidate, p=deployed)
    new, old = auc(candidate), auc(reference)
    checks = [_check("AUC", None, against, new, old, new.value > old.value, 0)]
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
        # Predicting many clicks where there were few is evidence too. Without this, a candidate
        # could be wrong by any factor on a new surface.
        if max(ours.label.sum(), ours.p.sum()) < MIN_CLICKS:
            yield Check("COPC", scenario, name, "insufficient evidence")
        else:
            yield _copc(ours, theirs, scenario, name, _delta(ours))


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


def _copc(candidate: Scored, reference: Scored, scenario: str, name: str, delta: float) -> Check:
    new, old = copc(candidate), copc(reference)
    passed = abs(1 - new.value) <= abs(1 - old.value) + delta
    return _check("COPC", scenario, name, new, old, passed, delta)


def _check(
    metric: Literal["AUC", "COPC", "log loss"],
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
