"""Building the export's inputs. Every request that Trinity itself sends is made here."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trinity_tf.logs.values import as_text
from trinity_tf.models.exported.manifest import Manifest
from trinity_tf.schema.features import escape

Inputs = dict[str, NDArray[Any]]


class Named(NamedTuple):
    """Counts and attributes by name: [name] for a user, and [candidate, name] for items."""

    cells: Sequence[str]
    counts: NDArray[Any]
    attribute_names: Sequence[str]
    attributes: NDArray[np.object_]


class Question(NamedTuple):
    """One user in one scenario, and the candidates to score."""

    user_id: str
    scenario: str
    user: Named
    item_ids: Sequence[str]
    card_types: Sequence[str]
    items: Named


def rank_inputs(question: Question) -> Inputs:
    """For `rank`."""
    return {
        "user_id": _texts([question.user_id]),
        "scenario": _texts([question.scenario]),
        "item_id": _texts([question.item_ids]),
        "card_type": _texts([question.card_types]),
        **_lists([_as_row(question.user)], "user_"),
        **_lists([_as_row(question.items)], "item_"),
    }


def flat_inputs(questions: Sequence[Question]) -> Inputs:
    """For `serving_default`: a row for each question, which has one candidate.

    Sent to `rank`, a batching server would pad each to the candidates of someone else's slate.
    """
    runs = [_joined(list(run)) for _, run in groupby(questions, _names)]
    return {
        "user_id": _texts([question.user_id for question in questions]),
        "scenario": _texts([question.scenario for question in questions]),
        "item_id": _texts([question.item_ids[0] for question in questions]),
        "card_type": _texts([question.card_types[0] for question in questions]),
        **_lists(runs, ""),
    }


def _names(question: Question) -> tuple[Sequence[str], ...]:
    user, items = question.user, question.items
    return user.cells, items.cells, user.attribute_names, items.attribute_names


def _joined(questions: list[Question]) -> Named:
    """A row for each of `questions`, which have the same names: the user's, and then the item's."""
    users, items = [one.user for one in questions], [one.items for one in questions]
    counts = [user.counts for user in users], [item.counts[0] for item in items]
    attributes = [user.attributes for user in users], [item.attributes[0] for item in items]
    return Named(
        [*users[0].cells, *items[0].cells],
        np.hstack([np.array(side, np.float32) for side in counts]),
        [*users[0].attribute_names, *items[0].attribute_names],
        np.hstack([np.array(side, object) for side in attributes]),
    )


def slate_question(manifest: Manifest, rows: pl.DataFrame) -> Question:
    """The first example's user and scenario, with each example's item as a candidate."""
    (question,) = _questions(manifest, rows, [slice(0, rows.height)])
    return question


def rank_request(manifest: Manifest, rows: pl.DataFrame) -> Inputs:
    return rank_inputs(slate_question(manifest, rows))


def flat_request(manifest: Manifest, rows: pl.DataFrame) -> Inputs:
    """Each example as its own user and item."""
    return flat_inputs(_questions(manifest, rows, [slice(n, n + 1) for n in range(rows.height)]))


def _questions(manifest: Manifest, rows: pl.DataFrame, slates: list[slice]) -> list[Question]:
    rows = manifest.clock.derive(rows)
    users = _named(rows, manifest.user_cells, manifest.request_attributes)
    items = _named(rows, manifest.item_cells, manifest.item_attributes)
    user_id, scenario = _column(rows["user_id"]), _column(rows["scenario"])
    item_id, card_type = _column(rows["item_id"]), _column(rows["card_type"])

    def part(named: Named, where: int | slice) -> Named:
        return named._replace(counts=named.counts[where], attributes=named.attributes[where])

    return [
        Question(
            user_id[slate.start],
            scenario[slate.start],
            part(users, slate.start),
            item_id[slate],
            card_type[slate],
            part(items, slate),
        )
        for slate in slates
    ]


def _named(rows: pl.DataFrame, cells: list[str], attributes: list[str]) -> Named:
    """Leaves out counts that are zero throughout."""
    columns = rows.to_dict()
    cells = [name for name in cells if name in columns and columns[name].max()]
    attributes = [name for name in attributes if name in columns]
    counts = np.array([columns[name].to_numpy() for name in cells])
    texts = _texts([_column(columns[name]) for name in attributes])
    return Named(
        cells, counts.reshape(-1, rows.height).T, attributes, texts.reshape(-1, rows.height).T
    )


def _as_row(named: Named) -> Named:
    return named._replace(counts=named.counts[None], attributes=named.attributes[None])


def _lists(runs: list[Named], prefix: str) -> Inputs:
    """Each of `runs` has one or more rows of the request, which share their names."""
    rows = [len(run.counts) for run in runs]
    cells = [",".join(run.cells) for run in runs]
    attributes = [",".join(map(escape, run.attribute_names)) for run in runs]
    return {
        f"{prefix}count_names": _texts(cells).repeat(rows),
        f"{prefix}counts": _padded([run.counts for run in runs], 0, np.float32),
        f"{prefix}attribute_names": _texts(attributes).repeat(rows),
        f"{prefix}attributes": _padded([run.attributes for run in runs], "", object),
    }


def _padded(runs: list[NDArray[Any]], blank: object, dtype: type) -> NDArray[Any]:
    """Stacks lists of values, with a spare one, because TF Serving cannot batch an empty tensor."""
    shape = sum(map(len, runs)), *runs[0].shape[1:-1], max(run.shape[-1] for run in runs) + 1
    table: NDArray[Any] = np.full(shape, blank, dtype)
    start = 0
    for run in runs:
        table[start : start + len(run), ..., : run.shape[-1]] = run
        start += len(run)
    return table


def _texts(values: Sequence[Any]) -> NDArray[np.object_]:
    return np.array(values, object)


def _column(column: pl.Series) -> list[str]:
    return as_text(column).fill_null("").to_list()
