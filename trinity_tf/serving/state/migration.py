"""Moving in the batches that earlier formats stored. It is safe to be killed, and to do twice."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from trinity_tf.schema.features import Features
from trinity_tf.serving.state.batches import ANONYMOUS, EventBatch, Impression, Outcome
from trinity_tf.serving.state.needs import Needs
from trinity_tf.serving.state.replica import State
from trinity_tf.serving.state.seeding import BULK_ROWS, append_all
from trinity_tf.serving.state.sqlite_store import SqliteStore
from trinity_tf.serving.state.store import Store
from trinity_tf.serving.state.tidying import Chore
from trinity_tf.serving.state.withholding import Withholding


def migrate(state: State) -> bool:
    """Says whether it is done: another replica may be at it."""
    if not _is_old(state.store):
        return True
    chore = Chore(state.store, "migrate")
    with chore.taken() as is_ours:
        if is_ours:
            _copy(state.store, state, chore)
            state.store.drop_old_batches()
    return is_ours


def readable(store: Store, timezone: str, stack: ExitStack) -> Store:
    """For those who may not write: the store, or a passing copy of it in today's format."""
    if not _is_old(store):
        return store
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    copy = stack.enter_context(closing(SqliteStore(folder / "state.sqlite")))
    state = State(copy, Needs((), Features(), None), Withholding(timezone=timezone))
    _copy(store, state, Chore(copy, "migrate"))
    return copy


def _is_old(store: Store) -> bool:
    return any(True for _ in store.old_batches())


def _copy(old: Store, state: State, chore: Chore) -> None:
    batches = (_renamed(EventBatch.decode(data)) for data in old.old_batches())
    append_all(state, _gathered(batches), chore)
    state.tidier.compact()


def _gathered(batches: Iterator[EventBatch]) -> Iterator[EventBatch]:
    """Fewer and larger, because each has a fixed cost."""
    for seeded, alike in groupby(batches, attrgetter("seeded")):
        impressions: list[Impression] = []
        outcomes: list[Outcome] = []
        for batch in alike:
            impressions += batch.impressions
            outcomes += batch.outcomes
            if len(impressions) + len(outcomes) >= BULK_ROWS:
                yield EventBatch(impressions, outcomes, seeded, is_whole=True)
                impressions, outcomes = [], []
        yield EventBatch(impressions, outcomes, seeded, is_whole=True)


def _renamed(batch: EventBatch) -> EventBatch:
    """Gives the rows that were seeded without ids those that seeding gives them now."""
    names, seen = {}, Counter[tuple]()
    for event in batch.impressions:
        if event.event_id.startswith(ANONYMOUS):
            facts = event.time, event.user_id, event.item_id, event.scenario
            names[event.event_id] = ANONYMOUS.join(["", *map(str, facts), str(seen[facts])])
            seen[facts] += 1
    if not names:
        return batch
    impressions = [
        e._replace(event_id=names.get(e.event_id, e.event_id)) for e in batch.impressions
    ]
    outcomes = [o._replace(event_id=names.get(o.event_id, o.event_id)) for o in batch.outcomes]
    return replace(batch, impressions=impressions, outcomes=outcomes)
