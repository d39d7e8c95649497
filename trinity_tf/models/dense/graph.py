"""Traces the dense form from the Keras model, with the export's own readers of text.

A share is one row of floats: all that the model makes of a user's or an item's text. The graph has
two parts. One reads items' shares, which are then cached. The other reads the user's share and
scores the candidates, in one function that XLA compiles. No large table is inside that function.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from trinity_tf.backend import tf
from trinity_tf.models.cases import Cases
from trinity_tf.models.dense.contents import CONTENTS_FILE, GRAPH_FILE, Contents
from trinity_tf.models.dense.lowering import compiled, standing_alone
from trinity_tf.models.embeddings import Described
from trinity_tf.models.exported.readers import Readers
from trinity_tf.models.table_reader import SideValues, Values
from trinity_tf.schema.attributes import age_of

if TYPE_CHECKING:
    from trinity_tf.models.ranker import Ranker

_FIRST_NUMBER = 1  # A share's column, after the label.


class _Share(NamedTuple):
    label: tf.Tensor  # [row], the user's scenario or the item's card type.
    numbers: tf.Tensor  # [row, numeric]
    described: Described


class _Packing:
    """Turns a side's shares into rows of floats, and back."""

    def __init__(self, share: _Share) -> None:
        self._like = share
        self._parts = [part for part in tf.nest.flatten(share) if part is not None]
        self._widths = [part.shape[1:].num_elements() for part in self._parts]
        self.width = sum(self._widths)

    def packed(self) -> tf.Tensor:
        rows = tf.size(self._like.label)
        columns = [
            tf.reshape(tf.cast(part, tf.float32), [rows, width])
            for part, width in zip(self._parts, self._widths, strict=True)
        ]
        return tf.concat(columns, axis=1)

    def unpacked(self, packed: tf.Tensor) -> _Share:
        rows, columns = tf.shape(packed)[0], iter(tf.split(packed, self._widths, axis=1))

        def restored(like: tf.Tensor | None) -> tf.Tensor | None:
            if like is None:
                return None
            return tf.cast(tf.reshape(next(columns), [rows, *like.shape[1:]]), like.dtype)

        return tf.nest.map_structure(restored, self._like)


def write_dense(ranker: "Ranker", readers: Readers, folder: Path) -> None:
    """`ranker` must be frozen, and `readers` those of the SavedModel in `folder`."""
    spec, names = ranker.spec, {}

    def trace() -> None:
        names.update(_build(ranker, readers))

    graph = tf.function(trace, autograph=False).get_concrete_function().graph
    definition = standing_alone(graph)
    table_names = {id(table.resource_handle): table.name for table in readers.tables}
    ages = [name for name in spec.item.numeric if name in map(age_of, spec.clock.times)]
    contents = Contents(
        **names,
        user_attributes=spec.user.attributes,
        item_attributes=spec.item.attributes,
        user_cells=spec.user_cells,
        item_cells=spec.item_cells,
        age_columns={name: _FIRST_NUMBER + spec.item.numeric.index(name) for name in ages},
        tables={
            inner.name: table_names[id(outer)]
            for outer, inner in graph.captures
            if outer.dtype == tf.resource
        },
    )
    (folder / GRAPH_FILE).write_bytes(definition.SerializeToString())
    (folder / CONTENTS_FILE).write_text(contents.model_dump_json(), encoding="utf-8")


def _build(ranker: "Ranker", readers: Readers) -> dict[str, Any]:
    """Adds both parts to the current graph, and returns the names of their tensors."""
    spec, placeholder = ranker.spec, tf.compat.v1.placeholder

    def share(side: str, text: tf.Tensor, label: tf.Tensor) -> _Packing:
        values = getattr(readers, side).read_text(text[:, 0], text[:, 2:])
        described = ranker.embeddings.describe(ranker.encoder.described(values, side), side)
        return _Packing(_Share(label, values.numbers, described))

    user_text = placeholder(tf.string, [1, 2 + len(spec.user.attributes)])
    item_text = placeholder(tf.string, [None, 2 + len(spec.item.attributes)])
    user = share("user", user_text, readers.scenarios.lookup(user_text[:, 1]))
    item = share("item", item_text, readers.card(item_text[:, 1]))

    def score(
        user_row: tf.Tensor, user_counts: tf.Tensor, item_rows: tf.Tensor, item_counts: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        of_user, of_items = user.unpacked(user_row), item.unpacked(item_rows)
        cases = Cases.of_one_user(of_items.label, readers.cards)
        values = Values(
            SideValues(user_counts, None, of_user.numbers, (), ()),
            SideValues(item_counts, None, of_items.numbers, (), ()),
            scenario=of_user.label,
            card=of_items.label,
        )
        ready = {
            "user_described": user.unpacked(tf.gather(user_row, cases.user)).described,
            "item_described": of_items.described,
            "every_group": True,
        }
        return ranker.call(ranker.encoder(values, cases) | ready)

    user_counts = placeholder(tf.float32, [1, len(spec.user_cells)])
    item_counts = placeholder(tf.float32, [None, len(spec.item_cells)])
    item_shares = placeholder(tf.float32, [None, item.width])
    outputs = compiled(score, user.packed(), user_counts, item_shares, item_counts)
    return {
        "item_text": item_text.name,
        "read_shares": item.packed().name,
        "user_text": user_text.name,
        "user_counts": user_counts.name,
        "item_counts": item_counts.name,
        "item_shares": item_shares.name,
        "outputs": {name: tensor.name for name, tensor in outputs.items()},
    }
