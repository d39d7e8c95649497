"""Where a chart's marks go, in percent of its plot, so that its text keeps its size on any screen.

`templates/charts.html` draws them.
"""

import datetime as dt
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from trinity_tf.evaluation.metrics import Z_95

Format = Callable[[float], str]

_TICKS = 4


class Reading(NamedTuple):
    value: float
    margin: float | None = None  # Half of a 95% interval.


class Tick(NamedTuple):
    at: float
    label: str


class Line(NamedTuple):
    """SVG paths."""

    name: str
    line: str
    dots: str
    bars: str


class Band(NamedTuple):
    """A strip of the plot that says its values when pointed at."""

    left: float
    width: float
    caption: str
    shade: str = ""
    link: str | None = None


@dataclass(frozen=True)
class Chart:
    title: str
    lines: list[Line]
    bands: list[Band]
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    guide: str = ""  # The path of the ideal.
    breaks: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class Calendar:
    """The days along a chart, with each one's shade and page, and those that a rollback follows."""

    days: Sequence[dt.date]
    shades: Mapping[dt.date, str] = field(default_factory=dict)
    link: str | None = None  # With {} for the day.
    breaks: Sequence[dt.date] = ()

    @property
    def width(self) -> float:
        return 100 / len(self.days)

    def x(self, day: dt.date) -> float:
        return (self.days.index(day) + 0.5) * self.width


class _Scale:
    """Covers the `values` with round ticks."""

    def __init__(self, values: Sequence[float]) -> None:
        low, high = min(values), max(values)
        rough = (high - low or abs(high) or 1) / _TICKS
        power = 10 ** math.floor(math.log10(rough))
        step = next(n * power for n in (1, 2, 5, 10) if n * power >= rough)
        first = math.floor(low / step)
        last = max(math.ceil(high / step), first + 1)
        self.ticks = [n * step for n in range(first, last + 1)]

    def share(self, value: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        return min(max(100 * (value - low) / (high - low), 0), 100)

    def labelled(self, as_percent: bool) -> list[Tick]:
        def label(tick: float) -> str:
            return f"{100 * tick:.6g}%" if as_percent else f"{tick:,.6g}"

        return [Tick(self.share(tick), label(tick)) for tick in self.ticks]


def from_error(value: float | None, error: float | None) -> Reading | None:
    return None if value is None else Reading(value, error and Z_95 * error)


def by_day(
    title: str,
    series: Mapping[str, Mapping[dt.date, Reading | None]],
    calendar: Calendar,
    show: Format,
    ideal: float | None = None,
) -> Chart | None:
    """A line for each series, broken where a day has no reading. None if no day has one."""
    readings = [one for own in series.values() for one in own.values() if one]
    if not readings:
        return None
    scale = _Scale([*_extent(readings), *([] if ideal is None else [ideal])])
    lines = []
    for place, (name, own) in enumerate(series.items()):
        aside = 0.3 * calendar.width * (place - (len(series) - 1) / 2) / len(series)
        points = [(calendar.x(day) + aside, own.get(day)) for day in calendar.days]
        lines.append(_line(name, points, scale))
    bands = []
    for day in calendar.days:
        shade = calendar.shades.get(day, "")
        values = [_say(name, one, show) for name, own in series.items() if (one := own.get(day))]
        caption = "\n".join([f"{day} {shade}".strip(), *values])
        left, link = calendar.x(day) - calendar.width / 2, calendar.link
        bands.append(Band(left, calendar.width, caption, shade, link and link.format(day)))
    labelled = calendar.days[:: math.ceil(len(calendar.days) / (_TICKS + 1))]
    return Chart(
        title,
        lines,
        bands,
        x_ticks=[Tick(calendar.x(day), f"{day:%m-%d}") for day in labelled],
        y_ticks=scale.labelled(as_percent=show(0).endswith("%")),
        guide="" if ideal is None else f"M0 {100 - scale.share(ideal):.1f}H100",
        breaks=[calendar.x(day) + calendar.width / 2 for day in calendar.breaks],
    )


def calibration(title: str, curve: Sequence[tuple[float, float, int]]) -> Chart:
    """Observed against predicted rates, with binomial intervals."""
    observed = [Reading(y, Z_95 * math.sqrt(y * (1 - y) / rows)) for _, y, rows in curve]
    scale = _Scale([0, *(max(point[:2]) for point in curve)])
    xs = [scale.share(predicted) for predicted, _, _ in curve]
    edges = [0, *((left + right) / 2 for left, right in pairwise(xs)), 100]
    bands = [
        Band(left, right - left, f"predicted {p:.2%}\nobserved {y:.2%}\n{rows:,} rows")
        for left, right, (p, y, rows) in zip(edges, edges[1:], curve, strict=False)
    ]
    line, ticks = _line("", list(zip(xs, observed, strict=True)), scale), scale.labelled(True)
    return Chart(title, [line], bands, ticks, ticks, guide="M0 100L100 0")


def _extent(readings: Sequence[Reading]) -> list[float]:
    """Room for every value and the usual interval. One day with few rows doesn't flatten all."""
    usual = sorted(one.margin or 0 for one in readings)[len(readings) // 2]
    reaches = [min(one.margin or 0, 1.5 * usual) for one in readings]
    pairs = zip(readings, reaches, strict=True)
    return [one.value + side * reach for one, reach in pairs for side in (-1, 1)]


def _line(name: str, points: Sequence[tuple[float, Reading | None]], scale: _Scale) -> Line:
    line, dots, bars, pen = [], [], [], "M"
    for x, reading in points:
        if reading is None:
            pen = "M"
            continue
        place = f"{x:.1f} {100 - scale.share(reading.value):.1f}"
        line.append(pen + place)
        dots.append(f"M{place}h.01")
        pen = "L"
        if reading.margin:
            top = 100 - scale.share(reading.value + reading.margin)
            bottom = 100 - scale.share(reading.value - reading.margin)
            bars.append(f"M{x:.1f} {top:.1f}V{bottom:.1f}")
    return Line(name, "".join(line), "".join(dots), "".join(bars))


def _say(name: str, reading: Reading, show: Format) -> str:
    margin = f" ± {show(reading.margin).lstrip('+')}" if reading.margin else ""
    return f"{name} {show(reading.value)}{margin}".strip()
