"""Finding an impression that both Record and the pipeline's log have, under different ids or none.

Twins have the same user, item and scenario, and the same second, because a warehouse may round
times down. They are matched one for one, so identical impressions all count.
"""

from collections.abc import Iterator

import numpy as np

from trinity_tf.features.measures import SECOND
from trinity_tf.serving.state import rows as row
from trinity_tf.serving.state.rows import DAY_NS, NO_ROWS, Rows
from trinity_tf.serving.state.view import BLOCK, FIRST_TIME, LAST_TIME, ORIGINS, View


def find_twins(view: View, new: Rows, is_seeded: bool, taken: Rows) -> tuple[list[int], Rows]:
    """Which of the `new` rows have a stored twin, and those twins. `taken` rows are none."""
    seconds = new.numbers[:, row.TIME] // SECOND
    if is_seeded:
        origin, is_near = row.RECORDED, seconds >= view.meta.recorded_from // SECOND
    else:
        origin, is_near = row.ANONYMOUS, seconds <= view.meta.anonymous_until // SECOND
    if not is_near.any():
        return [], NO_ROWS
    wanted = set(_identities(new.take(is_near), SECOND))
    ids: set[int] = set()
    for rows in _around(view, np.unique(seconds[is_near]), origin):
        found = zip(rows.numbers[:, row.ID].tolist(), _identities(rows, SECOND), strict=True)
        ids.update(key for key, identity in found if identity in wanted)
    stored = view.find(sorted(ids.difference(taken.numbers[:, row.ID].tolist())))
    is_free = (stored.numbers[:, row.TWIN] == 0) & (stored.numbers[:, row.ORIGIN] == origin)
    stored = stored.take(is_free)

    pairs: dict[int, int] = {}
    for unit in (1, SECOND):  # Equal times first.
        free: dict[tuple, list[int]] = {}
        paired = set(pairs.values())
        for number, identity in enumerate(_identities(stored, unit)):
            if number not in paired:
                free.setdefault(identity, []).append(number)
        for number, identity in enumerate(_identities(new, unit)):
            if number not in pairs and free.get(identity):
                pairs[number] = free[identity].pop(0)
    return list(pairs), stored.take(list(pairs.values()))


def _around(view: View, seconds: np.ndarray, origin: int) -> Iterator[Rows]:
    """The stored rows of these seconds, in any of their versions."""
    listed = view.listed(since=int(seconds[0]) * SECOND // DAY_NS)
    first = np.searchsorted(seconds, listed[:, FIRST_TIME] // SECOND)
    last = np.searchsorted(seconds, listed[:, LAST_TIME] // SECOND, "right")
    blocks = listed[(first < last) & (listed[:, ORIGINS] >> origin & 1 > 0), BLOCK]
    for source in (view.blocks(blocks.tolist()), view.unfolded_rows()):
        for rows in source:
            own = rows.numbers[:, row.TIME] // SECOND
            is_near = (own >= seconds[0]) & (own <= seconds[-1])
            yield rows.take(is_near & (rows.numbers[:, row.ORIGIN] == origin))


def _identities(rows: Rows, unit: int) -> Iterator[tuple]:
    times = (rows.numbers[:, row.TIME] // unit).tolist()
    return zip(times, *rows.texts[:, [row.USER, row.ITEM, row.SCENARIO]].T.tolist(), strict=True)
