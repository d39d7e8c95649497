"""Working out what a batch of events changes, given what the state already has."""

import datetime as dt
import math
import zoneinfo
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np
import orjson

from trinity_tf.features.kernel import NEVER, Ints
from trinity_tf.features.live import keys_of, numbered
from trinity_tf.features.measures import SECOND
from trinity_tf.schema.columns import DEFAULT_CARD_TYPE
from trinity_tf.serving.state import rows as row
from trinity_tf.serving.state.batches import ANONYMOUS, EventBatch, Outcome, columns_of
from trinity_tf.serving.state.changes import Change, Meta
from trinity_tf.serving.state.describing import Entities
from trinity_tf.serving.state.entities import item_set
from trinity_tf.serving.state.marking import Marker, owner_keys
from trinity_tf.serving.state.rows import DAY_NS, EPOCH, Rows
from trinity_tf.serving.state.twins import find_twins
from trinity_tf.serving.state.view import View

_QUARTER_S = 900  # Every zone's midnight starts a quarter of an hour.
_OF_RECORD = [row.EVENT_ID, row.REQUEST, row.CONTEXT, row.VARIANT]  # They don't enter any count.


def resolve(view: View, batch: EventBatch, timezone: str) -> Change:
    """An impression that is known adds nothing. Its first click, duration and reactions stand."""
    given: Any = columns_of(batch.impressions)
    shown = _as_rows(given, batch, timezone)
    followed = _event_keys([outcome.event_id for outcome in batch.outcomes], batch.revision)
    outcomes = list(zip(followed.tolist(), batch.outcomes, strict=True))

    stored = view.find(list({*shown.numbers[:, row.ID].tolist(), *followed.tolist()}))
    is_early = stored.numbers[:, row.ORIGIN] == row.EARLY
    outcomes = _waiting_outcomes(stored.take(is_early)) + outcomes
    known = stored.take(~is_early)

    _, firsts = numbered(shown.numbers[:, row.ID])
    is_known = np.isin(shown.numbers[firsts, row.ID], known.numbers[:, [row.ID, row.TWIN]])
    repeated, new = firsts[is_known], firsts[~is_known]
    paired, twins = find_twins(
        view, shown.take(new[:0] if batch.revision else new), batch.seeded, known
    )
    before = Rows.joined([known, twins])
    repeated, twin_ids = np.append(repeated, new[paired]), shown.numbers[new[paired], row.ID]
    new = np.delete(new, paired)

    fresh = shown.take(new)
    texts, users, items = _describe(view, batch, given, new, fresh)
    after = Rows.joined([before, fresh])
    after.numbers[known.size : before.size, row.TWIN] = twin_ids
    places = dict(zip(after.numbers[:, row.ID].tolist(), count()))
    places.update(zip(after.numbers[: before.size, row.TWIN].tolist(), count()))
    if not batch.seeded:
        _take_over(after, places, shown.take(repeated))
    early = _follow(after, places, outcomes)

    change = _counted(view, before, after, texts, {"user_id": users.keys, "item_id": items.keys})
    early.numbers[:, row.FILED] = _filed(view.meta, np.int64(view.meta.newest))
    change.rows = Rows.joined([change.rows, early])
    change.deltas["users"] = change.deltas["users"]._replace(entities=users.changed())
    change.deltas["items"] = change.deltas["items"]._replace(entities=items.changed())
    change.notes = _notes(view.meta, after)
    return change


def recount(view: View, ids: Sequence[int]) -> Change:
    """Marks these rows by the rules that have been added since they were stored."""
    stored = view.find(ids)
    before = stored.take(stored.numbers[:, row.ORIGIN] != row.EARLY)
    return _counted(view, before, Rows.joined([before]), {}, {})


def _as_rows(given: Any, batch: EventBatch, timezone: str) -> Rows:
    """`given` is an `Impression` of columns."""
    numbers, texts = rows = Rows.blank(len(batch.impressions))
    numbers[:, row.ID] = _event_keys(given.event_id, batch.revision)
    numbers[:, row.TIME], numbers[:, row.POSITION] = given.time, given.position
    quarter, firsts = numbered(quarters := numbers[:, row.TIME] // (_QUARTER_S * SECOND))
    days = np.array([_local_day(one, timezone) for one in quarters[firsts].tolist()], np.int64)
    numbers[:, row.DAY] = days[quarter] + row.REVISION * batch.revision
    texts[:, row.USER], texts[:, row.ITEM] = given.user_id, given.item_id
    texts[:, row.SCENARIO] = given.scenario
    if batch.seeded:
        is_anonymous = [
            name.startswith(ANONYMOUS) and not batch.revision for name in given.event_id
        ]
        numbers[:, row.ORIGIN] = np.where(is_anonymous, row.ANONYMOUS, row.SEEDED)
    else:
        numbers[:, row.ORIGIN] = row.RECORDED
        rows.floats(row.SCORE)[:] = np.array(given.score, np.float64)
        own = given.event_id, given.request_id, given.context, given.variant
        for column, values in zip(_OF_RECORD, own, strict=True):
            texts[:, column] = values
    return rows


def _event_keys(event_ids: Sequence[str], revision: int) -> Ints:
    """A corrected row is another event than the one that it corrects."""
    return keys_of([f"\0{revision}\0{name}" for name in event_ids] if revision else event_ids)


@lru_cache(2**13)
def _local_day(quarter: int, timezone: str) -> int:
    zone = zoneinfo.ZoneInfo(timezone)
    return (dt.datetime.fromtimestamp(quarter * _QUARTER_S, zone).date() - EPOCH).days


def _describe(
    view: View, batch: EventBatch, given: Any, new: Ints, fresh: Rows
) -> tuple[dict[int, str], Entities, Entities]:
    """Gives the `fresh` rows their labels and attributes. Returns those, the users and items."""

    def of_new(column: Sequence[str]) -> Sequence[str]:
        return column if len(new) == len(column) else [column[number] for number in new.tolist()]

    time, user_ids, item_ids = (
        fresh.numbers[:, row.TIME],
        of_new(given.user_id),
        of_new(given.item_id),
    )
    users, items = Entities(view, "users", user_ids), Entities(view, "items", item_ids)
    _, user_sets = users.show(batch, user_ids, time, [""] * len(new), of_new(given.user_attributes))
    cards, item_sets = items.show(
        batch, item_ids, time, of_new(given.card_type), of_new(given.item_attributes)
    )
    firsts = dict(zip(item_ids[::-1], time[::-1].tolist(), strict=True))
    items.tally({} if batch.revision else Counter(item_ids), firsts)  # A correction shows nothing.
    item_sets = list(map(item_set, item_sets, item_ids))
    pairs = list(zip(of_new(given.scenario), cards, strict=True))
    spelt = {
        pair: orjson.dumps([pair[0], pair[1] or DEFAULT_CARD_TYPE]).decode() for pair in {*pairs}
    }
    columns: dict[int, list[Any]] = {
        row.LABEL: [*map(spelt.get, pairs)],
        row.USER_SET: user_sets,
        row.ITEM_SET: item_sets,
    }
    distinct = list({*spelt.values(), *user_sets, *item_sets})
    keys: dict[Any, int] = dict(zip(distinct, keys_of(distinct).tolist(), strict=True))
    for column, values in columns.items():
        fresh.numbers[:, column] = [*map(keys.__getitem__, values)]
    texts = {key: text for text, key in keys.items()}
    return texts, users, items


def _take_over(rows: Rows, places: dict[int, int], recorded: Rows) -> None:
    """An impression that was seeded and is now recorded too must reach the exported log."""
    at = np.array([places[key] for key in recorded.numbers[:, row.ID].tolist()], np.int64)
    was_seeded = rows.numbers[at, row.ORIGIN] != row.RECORDED
    at, recorded = at[was_seeded], recorded.take(was_seeded)
    for column in (row.ORIGIN, row.SCORE):
        rows.numbers[at, column] = recorded.numbers[:, column]
    for column in _OF_RECORD:
        rows.texts[at, column] = recorded.texts[:, column]


def _waiting_outcomes(early: Rows) -> list[tuple[int, Outcome]]:
    columns = early.numbers[:, [row.ID, row.CLICK_TIME]].T.tolist()
    return [
        (key, Outcome("", clicked != NEVER, clicked, seconds, orjson.loads(reactions or "{}")))
        for key, clicked, seconds, reactions in zip(
            *columns, early.floats(row.SECONDS).tolist(), early.texts[:, row.REACTIONS], strict=True
        )
    ]


def _follow(rows: Rows, places: dict[int, int], outcomes: list[tuple[int, Outcome]]) -> Rows:
    """Adds the outcomes to their `rows`. Returns new rows for those that have none yet."""
    strays = list(dict.fromkeys(key for key, _ in outcomes if key not in places))
    early, early_places = Rows.blank(len(strays)), {key: n for n, key in enumerate(strays)}
    early.numbers[:, row.ID] = strays
    for target, known in ((rows, places), (early, early_places)):
        clicks, seconds = target.numbers[:, row.CLICK_TIME], target.floats(row.SECONDS)
        reactions = target.texts[:, row.REACTIONS]
        for key, outcome in outcomes:
            if (at := known.get(key)) is None:
                continue
            if outcome.click and clicks[at] == NEVER:
                clicks[at] = max(outcome.click_time, 0)
            if outcome.duration_s is not None and math.isnan(seconds[at]):
                seconds[at] = outcome.duration_s
            if outcome.reactions:
                both = {**outcome.reactions, **orjson.loads(reactions[at] or "{}")}
                reactions[at] = orjson.dumps(both, option=orjson.OPT_SORT_KEYS).decode()
    return early


def _counted(
    view: View, before: Rows, after: Rows, texts: dict[int, str], keys: dict[str, dict[str, int]]
) -> Change:
    """`before` covers the first rows of `after`, and `texts` those of the others."""
    rules, old = view.meta.rules, slice(before.size)
    after.numbers[:, row.RULES] = len(rules)
    differs = np.ones(after.size, bool)
    differs[old] = (after.numbers[old] != before.numbers).any(axis=1)
    differs[old] |= after.texts[old, row.REACTIONS] != before.texts[:, row.REACTIONS]
    if not differs.all():
        before, after = before.take(differs[old]), after.take(differs)
    marker = Marker(before, after, rules)
    after.numbers[:, row.FILED] = _filed(view.meta, marker.latest_times())
    # A row that now expires later takes its texts with it.
    has_moved = after.numbers[: before.size, row.FILED] != before.numbers[:, row.FILED]
    texts = texts | view.texts(np.unique(before.text_keys()[has_moved]).tolist())
    sets = view.texts(np.unique(before.numbers[:, row.ITEM_SET]).tolist()) if rules else {}
    return Change(after, marker.deltas(owner_keys(after, rules, texts | sets, keys)), texts)


def _filed(meta: Meta, latest: Any) -> Any:
    return np.maximum(latest // DAY_NS, meta.expired + 1)


def _notes(meta: Meta, rows: Rows) -> dict[str, Any]:
    time, origin = rows.numbers[:, row.TIME], rows.numbers[:, row.ORIGIN]
    notes = {
        "newest": int(time.max(initial=meta.newest)),
        "recorded_from": int(time[origin == row.RECORDED].min(initial=meta.recorded_from)),
        "anonymous_until": int(time[origin == row.ANONYMOUS].max(initial=meta.anonymous_until)),
    }
    return {name: value for name, value in notes.items() if value != getattr(meta, name)}
