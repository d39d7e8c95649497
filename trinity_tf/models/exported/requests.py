"""Building the export's inputs. Every request that Trinity itself sends is made here."""

from collections.abc import Sequence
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
        **_lists([question.user], "user_"),
        **_lists([question.items], "item_"),
    }


def flat_inputs(questions: Sequence[Question]) -> Inputs:
    """For `serving_default`: a row for each question, which has one candidate.

    Sent to `rank`, a batching server would pad each to the candidates of someone else's slate.
    """

    def joined(user: Named, items: Named) -> Named:
        return Named(
            [*user.cells, *items.cells],
            np.concatenate([user.counts, items.counts[0]]),
            [*user.attribute_names, *items.attribute_names],
            np.concatenate([user.attributes, items.attributes[0]]),
        )

    return {
        "user_id": _texts([question.user_id for question in questions]),
        "scenario": _texts([question.scenario for question in questions]),
        "item_id": _texts([question.item_ids[0] for question in questions]),
        "card_type": _texts([question.card_types[0] for question in questions]),
        **_lists([joined(question.user, question.items) for question in questions], ""),
    }


def rank_request(manifest: Manifest, rows: pl.DataFrame) -> Inputs:
    """The first example's user and scenario, with each example's item as a candidate."""
    (question,) = _questions(manifest, rows, [slice(0, rows.height)])
    return rank_inputs(question)


def flat_request(manifest: Manifest, rows: pl.DataFrame) -> Inputs:
    """Each example as its own user and item."""
    return flat_inputs(_questions(manifest, rows, [slice(n, n + 1) for n in range(rows.height)]))


def _questions(manifest: Manifest, rows: pl.DataFrame, slates: list[slice]) -> list[Question]:
    users = _named(rows, manifest.user_cells, manifest.user_attributes)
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


def _lists(rows: list[Named], prefix: str) -> Inputs:
    names = [",".join(map(escape, row.attribute_names)) for row in rows]
    return {
        f"{prefix}count_names": _texts([",".join(row.cells) for row in rows]),
        f"{prefix}counts": _padded([row.counts for row in rows], 0, np.float32),
        f"{prefix}attribute_names": _texts(names),
        f"{prefix}attributes": _padded([row.attributes for row in rows], "", object),
    }


def _padded(rows: list[NDArray[Any]], blank: object, dtype: type) -> NDArray[Any]:
    """Stacks lists of values, with a spare one, because TF Serving cannot batch an empty tensor."""
    width = max(row.shape[-1] for row in rows) + 1
    table: NDArray[Any] = np.full((len(rows), *rows[0].shape[:-1], width), blank, dtype)
    for target, row in zip(table, rows, strict=True):
        target[..., : row.shape[-1]] = row
    return table


def _texts(values: Sequence[Any]) -> NDArray[np.object_]:
    return np.array(values, object)


def _column(column: pl.Series) -> list[str]:
    return as_text(column).fill_null("").to_list()
