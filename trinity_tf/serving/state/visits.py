"""A sample of a scenario's recent impressions, which stands for its users."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import orjson

from trinity_tf.serving.state import rows as row
from trinity_tf.serving.state.rows import Rows
from trinity_tf.serving.state.view import View

_RECENT_ROWS = 20_000  # Of the scenario. Many, so that a few busy users don't fill the sample.
_FEWEST_ROWS = 100  # With fewer, as at a launch, the other scenarios' users stand in.
_MAX_BLOCKS = 32


class Visit(NamedTuple):
    user_id: str
    context: dict[str, str]


def sample_visits(view: View, scenario: str, size: int) -> list[Visit]:
    """Evenly spaced, so a user comes as often as in the traffic. A guest if there are none."""
    columns, own, others = [row.USER, row.CONTEXT], [], []
    for rows in _newest_first(view):
        shown = rows.texts[rows.numbers[:, row.ORIGIN] != row.EARLY]
        own.append(shown[shown[:, row.SCENARIO] == scenario][:, columns])
        others.append(shown[:, columns])
        if sum(map(len, own)) >= _RECENT_ROWS:
            break
    found = own if sum(map(len, own)) >= _FEWEST_ROWS else others
    visits = np.concatenate([np.array([["", ""]], object), *found])
    chosen = np.linspace(min(1, len(visits) - 1), len(visits) - 1, size).astype(int)
    return [Visit(user_id, orjson.loads(context or "{}")) for user_id, context in visits[chosen]]


def _newest_first(view: View) -> Iterator[Rows]:
    yield Rows.joined(view.unfolded_rows())
    yield from islice(view.newest_blocks(), _MAX_BLOCKS)
