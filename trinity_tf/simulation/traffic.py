"""Who sees what and when in the simulated world, as a log with the true probabilities."""

import datetime as dt
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.optimize import brentq
from scipy.special import expit

from trinity_tf.errors import InputError
from trinity_tf.logs.timestamps import INSTANT
from trinity_tf.logs.writer import new_log
from trinity_tf.simulation.content import REACTIONS, ContentWorld
from trinity_tf.simulation.incumbent import Incumbent, examination
from trinity_tf.simulation.presets import PRESETS, Preset
from trinity_tf.simulation.world import CARD_TYPES, COPILOT_CARD, Draws, Floats, Ints, World

MIN_ROWS, MAX_ROWS = 1_000, 1_000_000_000

_PILOT_ROWS = 300_000
_HOURLY = 1 + 0.7 * np.sin((np.arange(24) - 9) * np.pi / 12)


@dataclass(frozen=True)
class Shown:
    request: Ints
    time: Floats  # In days since the start.
    user: Ints
    item: Ints
    position: Ints | None = None  # From 1, where the order of a slate matters.


class Surface:
    """One scenario's traffic. Its offset is solved for so that ordinary days have `rate`."""

    def __init__(
        self, world: World, name: str, seed: int, incumbent: Incumbent | None = None
    ) -> None:
        self.world, self.name, self.is_copilot = world, name, name == "copilot"
        self.incumbent = incumbent
        self.seed = [seed, 2 + self.is_copilot]
        preset = world.preset
        self.days = range(preset.launch_day if self.is_copilot else 0, preset.days)
        share = preset.copilot_row_share if self.is_copilot else 1 - preset.copilot_row_share
        growth = np.linspace(0.6 if self.is_copilot else 1, 1, len(self.days))
        self.rows = dict(zip(self.days, preset.rows * share * growth / growth.sum(), strict=True))

        rng = np.random.default_rng(self.seed)
        pilot = [
            self._show(day, _PILOT_ROWS * rows / sum(self.rows.values()), rng)
            for day, rows in self.rows.items()
        ]
        appeal = np.concatenate([world.appeal(s.user, s.item, s.time) for s in pilot])
        rate = preset.copilot_rate if self.is_copilot else preset.classic_rate
        self.offset = brentq(lambda offset: expit(appeal + offset).mean() - rate, -30, 30)

    def log(self, day: int) -> pl.DataFrame:
        rng = np.random.default_rng([*self.seed, day + 1])
        shown = self._show(day, self.rows[day], rng)
        if self.incumbent:
            order, position = self.incumbent.arrange(shown.user, shown.item, shown.time, rng)
            shown = replace(shown, item=shown.item[order], position=position)
        return self.respond(shown, day, rng)

    def respond(self, shown: Shown, day: int, rng: Draws) -> pl.DataFrame:
        """Draws what people do with what they were shown, as rows of a log."""
        world = self.world
        appeal = world.appeal(shown.user, shown.item, shown.time)
        if self.is_copilot and day in world.preset.volatile_days:
            # A burst of curiosity: people click more, and less by taste.
            appeal = 0.3 * appeal + 0.7 * appeal.mean() + 1.5
        probability = expit(appeal + self.offset)
        placement = {}
        if shown.position is not None:
            placement = {"position": pl.lit(shown.position), "true_appeal": pl.lit(probability)}
            probability = probability * examination(shown.position)
        click = rng.random(len(probability)) < probability
        shown_ms = world.preset.milliseconds(shown.time)
        click_ms = shown_ms + rng.integers(500, 20_000, len(click))
        seconds = world.seconds(shown.user, shown.item, rng).round(1)
        return pl.select(
            timestamp=pl.lit(shown_ms * 10**6).cast(INSTANT),
            user_id=_named("u", shown.user),
            item_id=_named("i", shown.item),
            scenario=pl.lit(self.name),
            card_type=pl.Series(CARD_TYPES).gather(world.items.card[shown.item]),
            click=pl.lit(click.astype(np.int8)),
            duration_s=pl.when(pl.lit(click)).then(pl.lit(seconds)),
            click_timestamp=pl.when(pl.lit(click)).then(pl.lit(click_ms * 10**6).cast(INSTANT)),
            request_id=_named(f"{self.name}-{day}-", shown.request),
        ).with_columns(
            **world.reactions(shown.user, shown.item, click, rng),
            **world.attributes(shown.user, shown.item, shown.time),
            **placement,
            true_p_click=pl.lit(probability),
        )

    def requests(self, day: int, count: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
        """Each request's time and user. A visit is a few requests, minutes apart."""
        users = self.world.users
        pool = users.copilot[users.joins_copilot <= day] if self.is_copilot else users.classic
        visit = np.cumsum(rng.random(count) < 0.6)
        visits = visit[-1] + 1
        user = _draw(pool, users.activity[pool], visits, rng)[visit]
        start = _draw(np.arange(24), _HOURLY, visits, rng) + rng.random(visits)
        return day + (start[visit] + rng.exponential(0.1, count)) / 24 % 1, user

    def _show(self, day: int, rows: float, rng: np.random.Generator) -> Shown:
        slate = self.world.preset.slate
        requests = max(round(rows / slate), 1)
        time, user = self.requests(day, requests, rng)
        item = np.empty((requests, slate), np.int64)
        hour = ((time - day) * 24).astype(int)
        for value in np.unique(hour):
            now = hour == value
            item[now] = self.slates(day + value / 24, now.sum(), slate, rng)
        return Shown(
            np.arange(requests).repeat(slate), time.repeat(slate), user.repeat(slate), item.ravel()
        )

    def slates(self, time: float, count: int, size: int, rng: np.random.Generator) -> Ints:
        """Draws by reach and freshness alone, so the log favours no model."""
        items, preset = self.world.items, self.world.preset
        own_card = items.card == COPILOT_CARD
        live = np.flatnonzero((items.born <= time) & (self.is_copilot | ~own_card))
        weight = items.reach[live] * 0.5 ** ((time - items.born[live]) / preset.item_half_life_days)
        weight *= np.where(own_card[live], 4, 1)
        slates = _draw(live, weight, count * size, rng).reshape(count, -1)
        for _ in range(20):  # Redraw repeats within a slate.
            slates.sort(axis=1)
            repeat = slates[:, 1:] == slates[:, :-1]
            if not repeat.any():
                break
            slates[:, 1:][repeat] = _draw(live, weight, repeat.sum(), rng)
        return slates


def simulate_days(
    preset: str | Preset = "demo", rows: int | None = None, seed: int = 0
) -> Iterator[tuple[dt.date, pl.DataFrame]]:
    """Yields each day's log. The `true_*` columns are no attributes, so no model sees them."""
    if isinstance(preset, str) and preset not in PRESETS:
        raise InputError(f"the preset must be one of {', '.join(PRESETS)}, not {preset!r}")
    settings = PRESETS[preset] if isinstance(preset, str) else preset
    settings = settings if rows is None else replace(settings, rows=rows)
    if not MIN_ROWS <= settings.rows <= MAX_ROWS:
        raise InputError(f"rows must be from {MIN_ROWS:,} to {MAX_ROWS:,}, not {settings.rows:,}")
    if seed < 0:
        raise InputError(f"the seed must be 0 or more, not {seed}")
    world = ContentWorld(settings, seed) if settings.has_content else World(settings, seed)
    incumbent = None
    if settings.has_positions:
        if not isinstance(world, ContentWorld):
            raise InputError("a preset with has_positions needs has_content")
        incumbent = Incumbent(world, seed)
    surfaces = [Surface(world, name, seed, incumbent) for name in ("classic", "copilot")]
    for day in range(settings.days):
        log = pl.concat([surface.log(day) for surface in surfaces if day in surface.days])
        yield settings.start + dt.timedelta(day), log.sort("timestamp", maintain_order=True)


def simulate(out: str | Path, preset: str = "demo", rows: int | None = None, seed: int = 0) -> int:
    """Writes a simulated log into the new folder `out`, and returns the number of rows."""
    return write_days(simulate_days(preset, rows, seed), Path(out))


def write_days(days: Iterable[tuple[dt.date, pl.DataFrame]], out: Path) -> int:
    """Writes one Parquet file a day into the new folder `out`, and returns the number of rows."""
    rows = 0
    log_config: dict[str, Any] = {"timezone": "UTC"}  # Written last.
    with new_log(out, "simulate", {"log": log_config}) as folder:
        for day, log in days:
            if outcomes := [name for name in REACTIONS if name in log.columns]:
                log_config["outcomes"] = outcomes
            log.write_parquet(folder / f"{day}.parquet")
            rows += log.height
    return rows


def _draw(options: Ints, weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    return rng.choice(options, count, p=weights / weights.sum())


def _named(prefix: str, numbers: Ints) -> pl.Expr:
    return pl.concat_str(pl.lit(prefix), pl.lit(numbers))
