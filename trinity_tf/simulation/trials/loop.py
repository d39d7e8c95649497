"""One seed's world: models trained on its first days, and then traffic that they rank."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from trinity_tf.models.dense.served import ServedModel
from trinity_tf.models.exported.graph import export
from trinity_tf.models.exported.requests import Inputs, Question
from trinity_tf.models.loading import load_ranker
from trinity_tf.pipeline.daily import Listener
from trinity_tf.pipeline.replay import lean_pipeline
from trinity_tf.runs.folder import RunFolder
from trinity_tf.schema.config import Config, ExplorationConfig
from trinity_tf.serving.ranking.scorers import Scorer
from trinity_tf.serving.ranking.service import RankingService
from trinity_tf.serving.ranking.slates import Ranked
from trinity_tf.serving.ranking.upkeep import open_service
from trinity_tf.serving.retrieval.shortlists import NO_MORE, Wanted
from trinity_tf.serving.state.catalog import ItemDetails
from trinity_tf.serving.state.event_log import as_batch
from trinity_tf.simulation.presets import PRESETS, Preset
from trinity_tf.simulation.traffic import Shown, Surface, simulate_days, write_days
from trinity_tf.simulation.trials.draws import CommonDraws
from trinity_tf.simulation.world import CARD_TYPES, DEVICES, TOPICS, Ints, World

FULL_REQUESTS = 32_000

_FULL_ROWS, _FULL_ITEMS = 400_000, 3000  # 160 new items a day on the classic surface.
_ROUNDS_A_DAY = 96  # After each, what users did is recorded.

# Given a user and a time in days, ranks something and returns the items to show.
Choose = Callable[[int, float], Ints]


@dataclass(frozen=True)
class Plan:
    """The world grows with the `requests`, so that each user and item sees as much at any size."""

    requests: int = FULL_REQUESTS  # On the classic surface, in each arm.
    slots: int = 4  # For new items, in a request. These are twice what the budgets need.
    training_days: int = 6
    trial_days: int = 4

    @property
    def preset(self) -> Preset:
        days, scale = self.training_days + self.trial_days, self.requests / FULL_REQUESTS
        return replace(
            PRESETS["demo"],
            rows=round(_FULL_ROWS * scale),
            items=round(_FULL_ITEMS * scale),
            days=days,
            launch_day=self.training_days // 3,
            volatile_days=(),
        )


class _Export(Scorer):
    def __init__(self, folder: Path) -> None:
        self._model = ServedModel(folder, Listener().noted)

    def predict(self, signature: str, inputs: Inputs, version: int = 0) -> tuple[int, Inputs]:
        return 1, self._model.servable.predict(signature, inputs)

    def rank(self, question: Question, version: int = 0) -> tuple[int, Inputs]:
        return 1, self._model.rank(question)


class Loop:
    """The models stay as they were at the trial's start; the counts and posteriors are live.

    Each arm plays the same requests in a state of its own, so no arm can affect another.
    """

    def __init__(self, folder: Path, plan: Plan, seed: int, config: Config) -> None:
        self.folder, self.plan, self.seed, self.config = folder, plan, seed, config
        self.world = World(plan.preset, seed)
        self.published = -np.inf  # The time up to which the arm that is playing has the items.
        self._scorers: dict[str, Scorer] = {}

    def train(self, model: str) -> None:
        log = self.folder / "log"
        if not log.exists():
            days = simulate_days(self.plan.preset, seed=self.seed)
            write_days(islice(days, self.plan.training_days), log)
        pipeline = lean_pipeline(log, self.folder / model, self.config.for_model(model))
        pipeline.run()
        run = pipeline.folder
        export(load_ranker(run.root / run.require_serving().model), run.root / "export")

    @contextmanager
    def serve(self, model: str, exploration: ExplorationConfig) -> Iterator[RankingService]:
        """A service whose state holds the training days and nothing else."""
        run = RunFolder(self.folder / model)
        if model not in self._scorers:
            self._scorers[model] = _Export(run.root / "export")
        config = self.config.model_copy(update={"exploration": exploration})
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch, ExitStack() as stack:
            state = Path(scratch) / "state.sqlite"
            yield open_service(run, self._scorers[model], config, state, True, stack)

    def nanoseconds(self, time: float) -> int:
        return int(self.world.preset.milliseconds(np.array(time))) * 10**6

    def _publish(self, service: RankingService, until: float, among: Ints) -> None:
        """Upserts those of the items that have been born since the last time."""
        items, since, self.published = self.world.items, self.published, until
        details = {
            f"i{item}": ItemDetails(
                CARD_TYPES[items.card[item]],
                {
                    "item_topic": TOPICS[items.topic[item]],
                    "item_length": f"{items.length[item]:.2f}",
                },
            )
            for item in among[(items.born[among] > since) & (items.born[among] <= until)]
        }
        if details:
            service.state.upsert({}, details, [], self.nanoseconds(until))

    def rank(
        self,
        service: RankingService,
        scenario: str,
        user: int,
        time: float,
        items: Ints,
        wanted: Wanted = NO_MORE,
    ) -> Ranked:
        users = self.world.users
        profile = {"user_age": str(users.age[user]), "user_device": DEVICES[users.device[user]]}
        item_ids, now = [f"i{item}" for item in items.tolist()], self.nanoseconds(time)
        return service.rank(f"u{user}", scenario, item_ids, profile, as_of=now, wanted=wanted)

    def play(
        self, service: RankingService, scenario: str, requests: int, among: Ints, choose: Choose
    ) -> pl.DataFrame:
        """Sends users in time order, and publishes the items `among` as they are born."""
        surface, plan = Surface(self.world, scenario, self.seed), self.plan
        logs, self.published = [], -np.inf
        for day in range(plan.training_days, plan.preset.days):
            rng = np.random.default_rng([self.seed, 9, day])
            times, users = surface.requests(day, requests // plan.trial_days, rng)
            for due in np.array_split(np.argsort(times), min(_ROUNDS_A_DAY, len(times))):
                self._publish(service, times[due[0]], among)
                while service.indexes.step():
                    pass
                slates = [choose(users[request], times[request]) for request in due]
                request = due.repeat([len(slate) for slate in slates])
                shown = Shown(request, times[request], users[request], np.concatenate(slates))
                draws = CommonDraws(self.seed, day, shown.request, shown.item)
                log = surface.respond(shown, day, draws)
                log = log.with_columns(event_id=pl.concat_str("request_id", "item_id"))
                service.state.append(as_batch(log))
                logs.append(log.with_columns(user=shown.user, item=shown.item, day=day))
        return pl.concat(logs)


def numbers_of(item_ids: list[str]) -> Ints:
    return np.array([int(item_id[1:]) for item_id in item_ids], np.int64)
