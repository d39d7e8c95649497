"""Charts as inline SVG."""

import io
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from cycler import cycler
from markupsafe import Markup
from matplotlib.dates import DateFormatter, DayLocator, date2num
from matplotlib.figure import Figure

from trinity_tf.runs.records import DayRecord, Release

_COLOURS = ["#2563eb", "#d97706", "#059669", "#9333ea", "#db2777", "#475569"]
_OUTCOMES = {
    "blocked": "#fecaca",
    "rejected": "#fde68a",
    "skipped": "#e2e8f0",
    "part withheld": "#fee9e9",
}
_STYLE: Any = {
    "svg.fonttype": "none",  # Text stays text, which the SVG writer escapes.
    "svg.hashsalt": "trinity",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=_COLOURS),
}


def history_chart(days: Sequence[DayRecord], releases: Sequence[Release]) -> Markup | None:
    """AUC and COPC for the largest scenarios, with the days that weren't promoted shaded."""
    sizes: dict[str, int] = {}
    for day in days:
        for name, result in day.scenarios.items():
            if result.auc is not None:
                sizes[name] = sizes.get(name, 0) + result.rows
    if not sizes:
        return None
    names = sorted(sizes, key=lambda name: -sizes[name])[: len(_COLOURS)]
    x = {day.day: date2num(day.day) for day in days}
    with _figure(10.5, 3.1) as figure:
        for axes, metric in zip(figure.subplots(1, 2), ("auc", "copc"), strict=True):
            handles = []
            for position, name in enumerate(names):
                results = [day.scenarios.get(name) for day in days]
                value, error = (
                    [math.nan if (v := getattr(r, field, None)) is None else v for r in results]
                    for field in (metric, f"{metric}_error")
                )
                at = [value + 0.07 * (position - len(names) / 2) for value in x.values()]
                bars = [1.96 * e for e in error]
                handles.append(
                    axes.errorbar(at, value, bars, marker="o", ms=3, lw=1.2, elinewidth=0.6)
                )
            marks: dict[str, Any] = {}
            for day in days:
                shown = (
                    "part withheld" if day.withheld and day.outcome == "promoted" else day.outcome
                )
                if colour := _OUTCOMES.get(shown):
                    span = x[day.day] - 0.5, x[day.day] + 0.5
                    marks[shown] = axes.axvspan(*span, color=colour, lw=0, zorder=0)
            for release in releases:
                before = [x[d.day] for d in days if (d.serving_version or 0) < release.version]
                if release.restored_from and before:
                    marks["rollback"] = axes.axvline(before[-1] + 0.5, color="black", ls="--", lw=1)
            if metric == "copc":
                axes.axhline(1, color="#94a3b8", lw=0.8, zorder=1)
            axes.set_title(metric.upper(), loc="left", fontweight="bold")
            axes.set_xlim(min(x.values()) - 0.5, max(x.values()) + 0.5)
            span_days = (days[-1].day - days[0].day).days
            axes.xaxis.set_major_locator(DayLocator(interval=span_days // 7 + 1))
            axes.xaxis.set_major_formatter(DateFormatter("%m-%d"))
        labels = [f" {name[:24]}" for name in names] + [f" {name}" for name in marks]
        figure.legend(
            [*handles, *marks.values()],
            labels,
            loc="center left",
            bbox_to_anchor=(0.85, 0.5),
            frameon=False,
        )
        figure.subplots_adjust(left=0.05, right=0.85, bottom=0.1, top=0.9, wspace=0.16)
        return _svg(figure)


def calibration_chart(curves: Mapping[str, Sequence[tuple[float, float, int]]]) -> Markup | None:
    """Observed against predicted rates, with 95% binomial intervals."""
    curves = {name: curve for name, curve in curves.items() if curve}
    if not curves:
        return None
    with _figure(3.3 * len(curves), 3.1) as figure:
        panels = figure.subplots(1, len(curves), squeeze=False)[0]
        for axes, (name, curve) in zip(panels, curves.items(), strict=True):
            predicted, observed, _ = zip(*curve, strict=True)
            bars = [1.96 * math.sqrt(y * (1 - y) / n) for _, y, n in curve]
            top = 1.05 * max(*predicted, *observed)
            axes.plot([0, top], [0, top], color="#94a3b8", lw=0.8)
            axes.errorbar(predicted, observed, bars, marker="o", ms=3, lw=1.2, elinewidth=0.6)
            axes.set_title(name.capitalize(), loc="left", fontweight="bold")
            axes.set(xlabel="predicted", ylabel="observed")
        figure.subplots_adjust(
            left=0.2 / len(curves), right=0.98, bottom=0.15, top=0.9, wspace=0.32
        )
        return _svg(figure)


@contextmanager
def _figure(width: float, height: float) -> Iterator[Figure]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Glyph"
        )  # The browser draws the text, with its own fonts.
        yield Figure((width, height))


def _svg(figure: Figure) -> Markup:
    text = io.StringIO()
    figure.savefig(
        text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
    )
    return Markup(text.getvalue()[text.getvalue().index("<svg") :])
