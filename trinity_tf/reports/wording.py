"""Figures as people read them, on the pages and on the console."""

from collections.abc import Mapping
from typing import Any

from trinity_tf.evaluation.ab_test import TIME_SPENT
from trinity_tf.schema.variants import VARIANTS

Row = Mapping[str, Any]

_LOWER_IS_BETTER = ("log loss", "calibration error")


def number(value: float | None, digits: int | None = None) -> str:
    """Fixed `digits`, or else as many as tell values apart at a glance."""
    if value is None:
        return "–"
    if digits is not None:
        return f"{value:.{digits}f}"
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e12 else f"{value:.3g}"


def percent(share: float | None, digits: int = 1) -> str:
    return "–" if share is None else f"{share:.{digits}%}"


def change(share: float | None, margin: float | None) -> str:
    """
    >>> change(0.0123, 0.004), change(0.5, 0.0002), change(0.5, None)
    ('+1.2% ± 0.4%', '+50.0% ± <0.1%', '+50.0%')
    """
    if share is None:
        return ""
    if not margin:
        return f"{share:+.1%}"
    return f"{share:+.1%} ± " + ("<0.1%" if margin < 0.0005 else f"{margin:.1%}")


def verdict(metric: str, difference: float | None, margin: float | None) -> str:
    """What a paired difference shows. A ratio is best at 1, so its direction says nothing."""
    if difference is None or margin is None:
        return "too few users"
    if abs(difference) <= margin:
        return "no clear difference"
    if metric.endswith(("COPC", "÷ predicted")):
        return "higher" if difference > 0 else "lower"
    return "better" if (difference < 0) == (metric in _LOWER_IS_BETTER) else "worse"


def scenario_title(scenario: str | None) -> str:
    return "All scenarios in the test" if scenario is None else f"Scenario {scenario}"


def ab_value(figure: Row) -> str:
    if figure["metric"] == TIME_SPENT:
        return f"{number(figure['value'])} s"
    return percent(figure["value"], 2)


def ab_change(figure: Row) -> str:
    return change(figure["change"], figure["change_margin"])


def ab_verdict(figure: Row) -> str:
    return verdict(figure["metric"], figure["difference"], figure["difference_margin"])


def describe_model(name: str) -> str:
    if name not in VARIANTS:
        return "The scores of the ranker that was in use, from the column log.baseline."
    return VARIANTS[name].description
