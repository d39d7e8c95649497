"""The part of an export that reads text, with the vocabularies inside."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from trinity_tf.backend import tf
from trinity_tf.models.exported.content import read_bag, read_numbers, read_vector
from trinity_tf.models.exported.signatures import MAX_COUNT
from trinity_tf.models.sides import Side
from trinity_tf.models.spec import Spec
from trinity_tf.models.table_reader import SideValues, by_field
from trinity_tf.schema.columns import DEFAULT_CARD_TYPE
from trinity_tf.schema.features import escape
from trinity_tf.schema.spelling import other_spellings


class Readers(tf.Module):
    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.user = _SideReader("user", spec.user, spec.user_cells)
        self.item = _SideReader("item", spec.item, spec.item_cells)
        self.scenarios = _vocabulary("scenarios", (("", name) for name in spec.scenarios))
        self.card_types = _vocabulary("card_types", (("", name) for name in spec.card_types))
        self.cards = len(spec.card_types) + 1

    @property
    def tables(self) -> list[Any]:
        """The vocabularies. Each has its own name, which is that of its node in the SavedModel."""
        of_sides = (table for s in (self.user, self.item) for table in (s.tokens, *s.terms))
        return [self.scenarios, self.card_types, *of_sides]

    def card(self, card_type: tf.Tensor) -> tf.Tensor:
        card_type = tf.reshape(card_type, [-1])
        return self.card_types.lookup(tf.where(card_type == "", DEFAULT_CARD_TYPE, card_type))


def _table(numbers: Mapping[str, int], default: int, name: str | None = None) -> Any:
    """A table cannot be empty, so it has a spare key."""
    keys, values = (
        tf.constant([*numbers, b"\xff"]),
        np.array([*numbers.values(), default], np.int32),
    )
    return tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(keys, values), default, name
    )


def _vocabulary(name: str, values: Iterable[tuple[str, str]]) -> Any:
    """Numbers each prefixed value from 1, also under its other spellings. Anything else is 0.

    So a caller may send `True` or `12.0`, and the graph spends nothing on respelling.
    """
    numbers: dict[str, int] = {}
    others: dict[str, int] = {}
    for number, (prefix, value) in enumerate(values, 1):
        numbers[prefix + value] = number
        others |= {prefix + other: number for other in other_spellings(value)}
    return _table(numbers | others, 0, name)


class _Names(tf.Module):
    """Puts values that were sent by name into the model's own order.

    The names come as one comma-separated string per row, which fixes how many values there are.
    TF Serving's batching pads with copies of a tensor's first element, so a list of names could
    not be told from its padding.
    """

    def __init__(self, names: list[str], absent: float | str) -> None:
        super().__init__()
        self.width, self.absent = len(names), absent
        self.table = _table({name: n for n, name in enumerate(names)}, len(names))

    def __call__(self, names: tf.Tensor, values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """names [batch], values [batch, sent] or [batch, candidate, sent] → [rows, width].

        Also returns whether each name has a value, [batch].
        """
        distinct, which = tf.unique(names)
        split = tf.raw_ops.StringSplit(input=distinct, delimiter=",", skip_empty=False)
        row, column = tf.unstack(tf.cast(split.indices, tf.int32), axis=1)
        sent, width = tf.shape(values)[-1], self.width + 1
        last = tf.math.unsorted_segment_max(column, row, tf.size(distinct))
        position = self.table.lookup(tf.strings.strip(split.values))
        source = tf.math.unsorted_segment_min(
            column, row * width + position, tf.size(distinct) * width
        )
        source = tf.gather(tf.minimum(tf.reshape(source, [-1, width]), sent)[:, :-1], which)
        padding = [[0, 0]] * (values.shape.rank - 1) + [[0, 1]]
        padded = tf.pad(values, padding, constant_values=self.absent)
        aligned = tf.gather(padded, source, axis=values.shape.rank - 1, batch_dims=1)
        aligned = tf.reshape(aligned, [tf.reduce_prod(tf.shape(values)[:-1]), self.width])
        return aligned, tf.gather(last, which) < sent


class _SideReader(tf.Module):
    """The user's or the items' inputs, looked up as `TableReader` does for training."""

    def __init__(self, name: str, side: Side, cells: list[str]) -> None:
        super().__init__()
        attributes = side.attributes
        self.counts = _Names(cells, 0.0)
        self.attributes = _Names([*map(escape, attributes)], "")
        self.categorical = np.array([*map(attributes.index, side.categorical[1:])], np.int32)
        self.numeric = np.array([*map(attributes.index, side.numeric)], np.int32)
        self.prefixes = np.array([f"{field} " for field in range(len(side.categorical))])
        self.tokens = _vocabulary(f"{name}_tokens", ((f"{field} ", v) for field, v in side.tokens))
        self.terms = [
            _table(dict(terms), 0, f"{name}_terms{field}")
            for field, terms in enumerate(by_field(side.terms, len(side.bags)))
        ]
        self.content = lambda text: _content(text, side, self.terms)

    def __call__(
        self, ids: tf.Tensor, inputs: dict[str, tf.Tensor], prefix: str
    ) -> tuple[SideValues, tf.Tensor]:
        """Also returns which rows can be scored, in the shape of `ids`."""
        counts = inputs[f"{prefix}counts"]
        in_range = (counts >= 0) & (counts < MAX_COUNT)
        counts, has_counts = self.counts(inputs[f"{prefix}count_names"], counts)
        text, has_text = self.attributes(
            inputs[f"{prefix}attribute_names"], inputs[f"{prefix}attributes"]
        )
        complete = has_counts & has_text
        if ids.shape.rank == 2:
            complete = tf.expand_dims(complete, 1)
        valid = complete & tf.reduce_all(in_range, axis=-1)
        return self.read_text(ids, text)._replace(counts=counts), valid

    def read_text(self, ids: tf.Tensor, text: tf.Tensor) -> SideValues:
        """All but the counts, from text [row, attribute] in the model's own order."""
        text = tf.strings.strip(text)
        values = tf.concat([tf.reshape(ids, [-1, 1]), tf.gather(text, self.categorical, axis=1)], 1)
        numbers = read_numbers(tf.gather(text, self.numeric, axis=1))
        tokens = self.tokens.lookup(tf.constant(self.prefixes) + values)
        return SideValues(
            None,
            tf.ensure_shape(tokens, [None, len(self.prefixes)]),
            tf.ensure_shape(numbers, [None, len(self.numeric)]),
            *self.content(text),
        )


def _content(text: tf.Tensor, side: Side, terms: list[Any]) -> tuple[tuple, tuple]:
    """The side's bags and its vectors, from the text of all its attributes."""

    def read(name: str, reader: Callable[..., tf.Tensor], *arguments: Any) -> tf.Tensor:
        """Each distinct text is read once: many rows may be one item's, or one user's."""
        distinct, which = tf.unique(text[:, side.attributes.index(name)])
        return tf.gather(reader(distinct, *arguments), which)

    bags = zip(side.bags, terms, strict=True)
    return (
        tuple(read(bag.name, read_bag, bag, vocabulary) for bag, vocabulary in bags),
        tuple(read(vector.name, read_vector, vector.size) for vector in side.vectors),
    )
