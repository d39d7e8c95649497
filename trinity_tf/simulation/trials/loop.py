"""One seed's world: models trained on its first days, and then traffic that they rank."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from trinity_tf.models.exported.graph import export
from trinity_tf.models.exported.requests import Inputs
from trinity_tf.models.exported.servable import Servable
from trinity_tf.models.loading import load_ranker
from trinity_tf.pipeline.replay import lean_pipeline
from trinity_tf.runs.folder import RunFolder
from trinity_tf.schema.config import Config
from trinity_tf.serving.ranking.service import Policy, Ranked, RankingService
from trinity_tf.serving.ranking.upkeep import open_service
from trinity_tf.serving.state.catalog import ItemDetails
from trinity_tf.serving.state.event_log import as_batch
from trinity_tf.simulation.presets import PRESETS
from trinity_tf.simulation.traffic import Shown, Surface, simulate_days, write_days
from trinity_tf.simulation.world import CARD_TYPES, DEVICES, TOPICS, Ints, World

# About twenty new items a day, so that each is seen often enough for its posterior to move.
PRESET = replace(PRESETS["demo"], rows=120_000, launch_day=2, volatile_days=(), rows_per_item=400)
TRAINING_DAYS = 6

_ALIKE = 8  # Users for each arm in a band of activity.
_FEEDBACK_EVERY = 40  # Requests between one Record and the next.

# Given a user and a time in days, ranks something and returns the items to show.
Choose = Callable[[int, float], Ints]


class _Export:
    def __init__(self, folder: Path) -> None:
        self._servable = Servable(folder)

    def predict(self, signature: str, inputs: Inputs) -> tuple[int, Inputs]:
        return 1, self._servable.predict(signature, inputs)


class Loop:
    """The models stay as they were at the trial's start; the counts and posteriors are live."""

    def __init__(self, folder: Path, seed: int, config: Config, stack: ExitStack) -> None:
        self.folder, self.seed, self.config, self._stack = folder, seed, config, stack
        self.world, self.rng = World(PRESET, seed), np.random.default_rng([seed, 9])
        write_days(islice(simulate_days(PRESET, seed=seed), TRAINING_DAYS), folder / "log")

    def train(self, model: str) -> None:
        pipeline = lean_pipeline(
            self.folder / "log", self.folder / model, self.config.for_model(model)
        )
        pipeline.run()
        run = pipeline.folder
        export(load_ranker(run.root / run.require_serving().model), run.root / "export")

    def serve(self, model: str, trial: str) -> RankingService:
        """A service whose state holds the training days and nothing else."""
        run = RunFolder(self.folder / model)
        scorer, state = _Export(run.root / "export"), run.root / f"{trial}.sqlite"
        return open_service(run, scorer, self.config, state, True, self._stack)

    def split(self, users: Ints, arms: int) -> Ints:
        """An arm for each of `users`, by user number.

        Those who are alike in activity and eagerness go to different arms, at random. That takes
        noise out and favours none.
        """
        people = self.world.users
        band = people.activity[users].argsort().argsort() // (_ALIKE * arms)
        ordered = users[np.lexsort((people.eagerness[users], band))]
        turns = np.concatenate([self.rng.permutation(arms) for _ in ordered])
        arm = np.zeros(len(people.age), int)
        arm[ordered] = turns[: len(ordered)]
        return arm

    def rank(
        self,
        service: RankingService,
        scenario: str,
        user: int,
        time: float,
        items: Ints,
        policy: Policy,
    ) -> Ranked:
        users, known = self.world.users, self.world.items
        details = {
            f"i{item}": ItemDetails(
                CARD_TYPES[known.card[item]],
                {
                    "item_topic": TOPICS[known.topic[item]],
                    "item_length": f"{known.length[item]:.2f}",
                },
            )
            for item in items
        }
        profile = {"user_age": str(users.age[user]), "user_device": DEVICES[users.device[user]]}
        now = int(PRESET.milliseconds(np.array(time))) * 10**6
        return service.rank(f"u{user}", scenario, list(details), profile, details, now, policy)

    def play(
        self, scenario: str, requests: int, choose: Choose, services: list[RankingService]
    ) -> Iterator[pl.DataFrame]:
        """Sends users in time order, and yields what they did once it is recorded."""
        surface, days = Surface(self.world, scenario, self.seed), range(TRAINING_DAYS, PRESET.days)
        for day in days:
            times, users = surface.requests(day, max(requests // len(days), 1), self.rng)
            for due in np.array_split(np.argsort(times), len(times) // _FEEDBACK_EVERY + 1):
                slates = [choose(users[request], times[request]) for request in due]
                request = due.repeat([len(slate) for slate in slates])
                shown = Shown(request, times[request], users[request], np.concatenate(slates))
                log = surface.respond(shown, day, self.rng)
                log = log.with_columns(event_id=pl.concat_str("request_id", "item_id"))
                for service in services:
                    service.state.append(as_batch(log))
                yield log.with_columns(user=shown.user, item=shown.item, day=day)
