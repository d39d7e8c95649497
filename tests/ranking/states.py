"""Small states, for tests below the level of the service."""

from contextlib import closing, contextmanager

from trinity_tf.schema.features import Features
from trinity_tf.serving.state.batches import Impression
from trinity_tf.serving.state.needs import Needs
from trinity_tf.serving.state.replica import State
from trinity_tf.serving.state.store import SPACES
from trinity_tf.serving.state.stores import open_store

DAY = 86_400 * 10**9
START = 19_000 * DAY
NEEDS = Needs((), Features(), None)


@contextmanager
def opened(address, needs=NEEDS, withholding=None):
    with closing(open_store(address)) as store:
        yield State(store, needs, withholding)


def view(name, time=START, user="u", item="i", scenario="home", **others):
    shown = Impression(name, time, user, item, scenario, "news", "", "{}", "{}")
    return shown._replace(**others)


def cells(found):
    values = [*found.user_counts, *found.item_counts[0]]
    return dict(zip(found.user_cells + found.item_cells, values, strict=True))


def counts(state, now, user="u", item="i", scenario="home"):
    return cells(state.features(user, scenario, [item], {}, now)[0])


def stored_keys(store):
    return {space: sum(map(len, store.scan(space))) for space in SPACES}
