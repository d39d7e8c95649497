"""The user's or the item's attributes, as a model has come to know them."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict

from trinity_tf.features.attributes import Attributes
from trinity_tf.logs.content import read_terms, read_vectors
from trinity_tf.logs.values import as_text
from trinity_tf.schema.attributes import age_of

MAX_TOKENS = 500_000  # In each vocabulary. Past it, the least frequent values are forgotten.
MAX_TERMS = 64  # Of one row's known tags or words, which are then the ones known longest.

ERASED = " erased "  # Starts a token that only holds a place. No value is spelt so.

_VECTOR_SAMPLE = 5000

Token = tuple[int, str]  # An attribute's position in its list, and a value. Token 0 is implied.


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Bag(_Frozen):
    """Tags or words, whose order means nothing."""

    name: str
    kind: Literal["tags", "text"]
    width: int  # The most terms that a row has had.


class Vector(_Frozen):
    """Its centre and spread are set once, so that its weights keep their meaning."""

    name: str
    centre: list[float]
    spread: list[float]

    @property
    def size(self) -> int:
        return len(self.centre)

    @classmethod
    def fit(cls, column: pl.Series, size: int) -> "Vector":
        values = column.drop_nulls()
        values = as_text(values.gather_every(len(values) // _VECTOR_SAMPLE + 1))
        vectors = read_vectors(values, size).astype(np.float64)
        vectors = vectors[np.isfinite(vectors[:, 0])]
        if not len(vectors):
            return cls(name=column.name, centre=[0] * size, spread=[1] * size)
        # An axis that hardly varied at first must not blow up later.
        variance = vectors.var(axis=0)
        spread = np.sqrt(
            (variance + np.median(variance[variance > 0] if variance.any() else 1)) / 2
        )
        return cls(name=column.name, centre=vectors.mean(axis=0).tolist(), spread=spread.tolist())


class Side(_Frozen):
    """The first categorical attribute is the id. The user's side has the request's context too."""

    categorical: list[str]
    numeric: list[str] = []
    tokens: list[Token] = []
    bags: list[Bag] = []
    terms: list[Token] = []
    vectors: list[Vector] = []

    @property
    def attributes(self) -> list[str]:
        content = [one.name for one in self.bags] + [one.name for one in self.vectors]
        return sorted({*self.categorical[1:], *self.numeric, *content})

    def grown(
        self, rows: pl.DataFrame, found: Attributes, prefixes: tuple[str, ...], least: int
    ) -> "Side":
        """With the attributes that start with `prefixes`, and the values seen `least` times."""
        found = found.without([name for name in found.names if not name.startswith(prefixes)])
        categorical = appended(self.categorical, found.categorical)
        tokens = {
            (field, value): count
            for field, name in enumerate(categorical)
            if name in rows.columns and found.kinds.get(name, "category") == "category"
            for value, count in _counted(rows[name]).filter(pl.col("rows") >= least).rows()
        }
        bags, terms = self._grown_bags(rows, found, least)
        known = [(vector.name, vector.size) for vector in self.vectors]
        new_vectors = (n for n in found.of("vector") if (n, found.sizes[n]) not in known)
        return Side(
            categorical=categorical,
            numeric=appended(self.numeric, [*found.numeric, *map(age_of, found.of("time"))]),
            tokens=_vocabulary(self.tokens, tokens),
            bags=bags,
            terms=_vocabulary(self.terms, terms),
            vectors=self.vectors
            + [Vector.fit(rows[n], found.sizes[n]) for n in new_vectors if n in rows.columns],
        )

    def _grown_bags(
        self, rows: pl.DataFrame, found: Attributes, least: int
    ) -> tuple[list[Bag], dict[Token, int]]:
        """The bags, and the number of rows that have each common term."""
        widths = {(bag.name, bag.kind): bag.width for bag in self.bags}
        for kind in ("tags", "text"):
            widths |= {(name, kind): widths.get((name, kind), 1) for name in found.of(kind)}
        bags: list[Bag] = []
        counts: dict[Token, int] = {}
        for field, ((name, kind), width) in enumerate(widths.items()):
            if name in rows.columns:
                values = _counted(rows[name])
                terms = read_terms(as_text(values[name]), kind)
                terms = terms.with_columns(rows=values["rows"].gather(terms["row"]))
                common = terms.group_by("term").agg(pl.col("rows").sum())
                common = common.filter(pl.col("rows") >= least)
                counts |= {(field, term): count for term, count in common.rows()}
                width = max(width, np.bincount(terms["row"].to_numpy()).max(initial=0))
            bags.append(Bag(name=name, kind=kind, width=min(width, MAX_TERMS)))
        return bags, counts


def appended(known: list, found: Iterable) -> list:
    return [*known, *sorted(set(found) - set(known))]


def _vocabulary(known: list[Token], counts: dict[Token, int]) -> list[Token]:
    tokens = appended([token for token in known if not token[1].startswith(ERASED)], counts)
    if len(tokens) > MAX_TOKENS:
        tokens = sorted(tokens, key=lambda token: -counts.get(token, 0))[:MAX_TOKENS]
    return tokens


def _counted(column: pl.Series) -> pl.DataFrame:
    return column.drop_nulls().value_counts(name="rows")
