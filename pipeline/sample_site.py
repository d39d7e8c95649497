"""A made-up site for docs/walkthrough.md: its warehouse tables, and a day of an A/B test.

python pipeline/sample_site.py history warehouse/
python pipeline/sample_site.py test warehouse/ 127.0.0.1:8500
"""

import datetime as dt
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from trinity_tf.client import Client

USERS, ITEMS, CANDIDATES, SHOWN, REQUESTS = 800, 120, 20, 4, 1200
TOPICS = np.array(["sport", "food", "film"])
START = dt.datetime(2025, 3, 1, tzinfo=dt.UTC)
CONFIG = """[log]
baseline = "old_score"

[log.tables]
items = "items.csv"
users = "users.csv"
outcomes = "clicks/"
"""

world = np.random.default_rng(0)
age, topic = world.integers(20, 65, USERS), world.integers(3, size=ITEMS)
quality = world.normal(0, 0.5, ITEMS)
old_score = quality + world.normal(0, 0.5, ITEMS)  # The old ranker is the same for everyone.

# Given a user, a scenario, candidates and the time, it returns an arm and the items in order.
Ranker = Callable[[int, str, np.ndarray, dt.datetime], tuple[str | None, np.ndarray]]


def by_old_score(candidates: np.ndarray) -> np.ndarray:
    return candidates[np.argsort(-old_score[candidates])]


def play(day: int, rank: Ranker, warehouse: Path) -> None:
    """Each age group has a topic that it likes. The copilot surface opens on the second day."""
    rng, midnight, rows = np.random.default_rng(day), START + dt.timedelta(day), []
    for request in range(REQUESTS):
        user, time = rng.integers(USERS), midnight + dt.timedelta(request / REQUESTS)
        scenario = "copilot" if day and rng.random() < 0.4 else "home"
        arm, items = rank(user, scenario, rng.choice(ITEMS, CANDIDATES, replace=False), time)
        for item in items[:SHOWN]:
            is_liked = topic[item] == (age[user] - 20) // 15
            odds = np.exp(quality[item] + 1.8 * is_liked - (3 if scenario == "copilot" else 2.5))
            rows.append(
                {
                    "event_id": f"{day}-{request}-{item}",
                    "timestamp": time,
                    "user_id": user,
                    "item_id": item,
                    "scenario": scenario,
                    "old_score": old_score[item],
                    "variant": arm,
                    "click": int(rng.random() < odds / (1 + odds)),
                    "duration_s": round(rng.lognormal(3 + is_liked, 0.5)),
                }
            )
    log, name = pl.DataFrame(rows), f"{midnight.date()}.csv"
    log.drop("click", "duration_s").write_csv(warehouse / "impressions" / name)
    clicks = log.filter(click=1).select("event_id", "click", "duration_s")
    clicks.write_csv(warehouse / "clicks" / name)


def write_history(warehouse: Path) -> None:
    for folder in ("impressions", "clicks"):
        (warehouse / folder).mkdir(parents=True)
    (warehouse / "trinity.toml").write_text(CONFIG)
    pl.DataFrame({"id": range(USERS), "age": age}).write_csv(warehouse / "users.csv")
    pl.DataFrame({"id": range(ITEMS), "topic": TOPICS[topic]}).write_csv(warehouse / "items.csv")
    for day in range(2):
        play(day, lambda _user, _scenario, items, _time: (None, by_old_score(items)), warehouse)


def run_test(warehouse: Path, address: str) -> None:
    """Odd users keep the old ranker, and even ones get Trinity's order."""

    def rank(user: int, scenario: str, items: np.ndarray, time: dt.datetime) -> tuple:
        if user % 2:
            return "control", by_old_score(items)
        slate = client.rank(int(user), scenario, items.tolist(), as_of=time)
        return "trinity", np.array([int(item.item_id) for item in slate.items])

    with Client(address) as client:
        play(2, rank, warehouse)


if __name__ == "__main__":
    command, folder, *server = sys.argv[1:]
    if command == "history":
        write_history(Path(folder))
    else:
        run_test(Path(folder), *server)
