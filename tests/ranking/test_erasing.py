from contextlib import closing
from pathlib import Path

import numpy as np

from tests.ranking.states import DAY, START, counts, opened, stored_keys, view
from trinity_tf.serving.state.batches import EventBatch, Outcome
from trinity_tf.serving.state.erasing import erase_users
from trinity_tf.serving.state.rows import USER, Rows
from trinity_tf.serving.state.stores import open_store
from trinity_tf.serving.state.view import BLOCK
from trinity_tf.serving.state.withholding import Withholding

NAME, MAIL = "ann-to-be-erased", "ann@example.org"


def batch(users):
    """Enough for the users and the item to have chunks. One of them comes first and last."""
    rng, everyone = np.random.default_rng(0), [NAME, "bob", "cat"]
    times = START + np.sort(rng.integers(3 * DAY, size=3001))
    events = [view(f"e{n}", int(time), everyone[n % 3]) for n, time in enumerate(times)]
    events[0] = events[0]._replace(user_attributes=f'{{"user_mail":"{MAIL}"}}')
    events = [event for event in events if event.user_id in users]
    clicked = (event for event in events if event.time % 4 == 0)
    return EventBatch(events, [Outcome(event.event_id, True, 0, 30.0) for event in clicked])


def erase(address):
    with closing(open_store(address)) as store:
        return erase_users(store, [NAME], Withholding())


def test_the_counts_are_as_if_the_user_had_never_come(state, tmp_path):
    now = START + 3 * DAY
    with opened(state) as running, opened(tmp_path / "never.sqlite") as never:
        running.append(batch({NAME, "bob", "cat"}))
        never.append(batch({"bob", "cat"}))
        assert counts(running, now, NAME) != counts(never, now, NAME)
        assert erase(state) == 1001
        assert erase(state) == 0
        for user in (NAME, "bob"):
            ours, theirs = (counts(one, now, user) for one in (running, never))
            differing = {name for name in ours | theirs if ours.get(name, 0) != theirs.get(name, 0)}
            assert differing <= {"item_since_first_s", "item_since_last_s"}

        stored = running.journal.view()
        rows = Rows.joined(stored.blocks(stored.listed()[:, BLOCK].tolist()))
        assert set(rows.texts[:, USER]) == {"", "bob", "cat"}
        assert stored_keys(running.store)["users"] == 2
        values = [value for page in running.store.scan("sets") for value in page.values()]
        assert MAIL.encode() not in b"".join(values)
        for file in Path(tmp_path).glob("state.sqlite*"):
            assert NAME.encode() not in file.read_bytes()
            assert MAIL.encode() not in file.read_bytes()
