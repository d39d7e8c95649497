"""Lining a table's columns up with a spec, as the export does with a request's names."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trinity_tf.logs.content import distinct, read_terms, read_vectors
from trinity_tf.logs.values import as_text
from trinity_tf.models.sides import Bag, Side, Token
from trinity_tf.models.spec import Spec

LONGEST_NUMBER = 31  # TensorFlow parses no more characters, so longer text is an absent value.


class SideValues(NamedTuple):
    """One side's inputs, in the order of the spec's lists."""

    counts: Any  # [rows, cell], float32
    tokens: Any  # [rows, categorical], int32
    numbers: Any  # [rows, numeric], float32, NaN where absent
    bags: tuple[Any, ...]  # Each is [rows, width], int32: its terms, rising, and then zeros.
    vectors: tuple[Any, ...]  # Each is [rows, size], float32, NaN where absent.


class Values(NamedTuple):
    user: SideValues
    item: SideValues
    scenario: Any  # One for each user row, int32; 0 where the model doesn't know it.
    card: Any  # One for each item row.


class TableReader:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._vocabularies: dict[str | Bag, _Vocabulary] = {}
        for side in (spec.user, spec.item):
            self._vocabularies |= _vocabularies(side.categorical, side.tokens)
            self._vocabularies |= _vocabularies(side.bags, side.terms)
        self._scenarios = _Vocabulary((name, n) for n, name in enumerate(spec.scenarios, 1))
        self._cards = _Vocabulary((name, n) for n, name in enumerate(spec.card_types, 1))

    def __call__(self, rows: pl.DataFrame) -> Values:
        spec, rows = self._spec, self._spec.clock.derive(rows)
        return Values(
            user=self._side(rows, spec.user, spec.user_cells),
            item=self._side(rows, spec.item, spec.item_cells),
            scenario=self._scenarios(rows["scenario"]),
            card=self._cards(rows["card_type"]),
        )

    def _side(self, rows: pl.DataFrame, side: Side, cells: list[str]) -> SideValues:
        tokens = [self._vocabularies[name](_text(rows, name)) for name in side.categorical]
        return SideValues(
            counts=read_counts(rows, cells),
            tokens=np.stack(tokens, axis=1),
            numbers=read_numbers(rows, side.numeric),
            bags=tuple(self._bag(_text(rows, bag.name), bag) for bag in side.bags),
            vectors=tuple(read_vectors(_text(rows, one.name), one.size) for one in side.vectors),
        )

    def _bag(self, text: pl.Series, bag: Bag) -> NDArray[np.int32]:
        values, numbers = distinct(text)
        terms = read_terms(values, bag.kind)
        terms = terms.with_columns(term=self._vocabularies[bag](terms["term"]))
        known = terms.filter(pl.col("term") > 0).sort("row", "term")
        placed = known.with_columns(place=pl.int_range(pl.len()).over("row"))
        row, term, place = placed.filter(pl.col("place") < bag.width)
        padded = np.zeros((len(values) + 1, bag.width), np.int32)
        padded[row.to_numpy() + 1, place.to_numpy()] = term.to_numpy()
        return padded[numbers]


def read_counts(rows: pl.DataFrame, names: list[str]) -> NDArray[np.float32]:
    """[row, name]. A count that the table lacks is zero."""
    counts, columns = np.zeros((len(names), rows.height), np.float32), rows.to_dict()
    for position, name in enumerate(names):
        if name in columns:
            column = columns[name]
            counts[position] = (column.fill_null(0) if column.has_nulls() else column).to_numpy()
    return counts.T


def read_numbers(rows: pl.DataFrame, names: list[str]) -> NDArray[np.float32]:
    """[row, name], and NaN for what is not a number."""
    numbers = np.empty((rows.height, len(names)), np.float32)
    for position, name in enumerate(names):
        text = _text(rows, name)
        numbers[:, position] = text.cast(pl.Float32, strict=False).to_numpy()
        numbers[(text.str.len_bytes() > LONGEST_NUMBER).arg_true().to_numpy(), position] = np.nan
    return numbers


class _Vocabulary:
    """Numbers a column's values; any other value is 0."""

    def __init__(self, entries: Iterable[tuple[str, int]]) -> None:
        numbers = dict(entries)
        self._type = pl.Enum(list(numbers))
        self._numbers = np.array([0, *numbers.values()], np.int32)

    def __call__(self, text: pl.Series) -> NDArray[np.int32]:
        position = text.cast(self._type, strict=False).to_physical().cast(pl.Int32)
        return self._numbers[(position + 1).fill_null(0).to_numpy()]


def _vocabularies(fields: Sequence[Any], tokens: list[Token]) -> dict[Any, _Vocabulary]:
    return dict(zip(fields, map(_Vocabulary, by_field(tokens, len(fields))), strict=True))


def by_field(tokens: list[Token], fields: int) -> list[list[tuple[str, int]]]:
    """Each field's values, with their numbers among all the tokens."""
    entries: list[list[tuple[str, int]]] = [[] for _ in range(fields)]
    for number, (field, value) in enumerate(tokens, 1):
        entries[field].append((value, number))
    return entries


def _text(rows: pl.DataFrame, name: str) -> pl.Series:
    if name not in rows.columns:
        return pl.repeat(None, rows.height, dtype=pl.String, eager=True)
    return rows[name] if rows[name].dtype == pl.String else as_text(rows[name])
