"""The SavedModel: raw values in, with the vocabularies and bins inside."""

from pathlib import Path
from typing import Any

import numpy as np

from trinity_tf.backend import tf
from trinity_tf.features.cells import escape
from trinity_tf.logs.columns import DEFAULT_CARD_TYPE
from trinity_tf.models.encoder import SideValues
from trinity_tf.models.manifest import MANIFEST_FILE, Manifest
from trinity_tf.models.ranker import Ranker
from trinity_tf.models.spec import Side

# What Polars reads as a finite number in training. Any other text is an absent value there too.
_NUMBER = r"[+-]?([0-9]{1,40}\.?[0-9]{0,60}|\.[0-9]{1,60})([eE][+-]?[0-9]{1,3})?"


def export(ranker: Ranker, folder: Path) -> Manifest:
    """Writes the SavedModel, and returns the list of its inputs that is saved with it."""
    manifest = Manifest.of(ranker.spec)
    module = _Module(ranker, manifest)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    with ranker.frozen():
        tf.saved_model.save(module, str(folder), module.signatures_by_name(), options)
    (folder / MANIFEST_FILE).parent.mkdir(exist_ok=True)
    (folder / MANIFEST_FILE).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
    return manifest


def _table(keys: list[str], first: int, default: int) -> Any:
    """Maps `keys` to `first`, `first + 1`, …. A table cannot be empty, so it has a spare key."""
    numbers = np.append(np.arange(first, first + len(keys)), default).astype(np.int32)
    contents = tf.lookup.KeyValueTensorInitializer(tf.constant([*keys, b"\xff"]), numbers)
    return tf.lookup.StaticHashTable(contents, default)


class _Names(tf.Module):
    """Puts values that were sent by name into the model's own order.

    The names come as one comma-separated string per row, which fixes how many values there are.
    TF Serving's batching pads with copies of a tensor's first element, so a list of names could
    not be told from its padding.
    """

    def __init__(self, names: list[str], absent: float | str) -> None:
        super().__init__()
        self.width, self.absent = len(names), absent
        self.table = _table(names, 0, len(names))

    def __call__(self, names: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        """names [batch], values [batch, sent] or [batch, candidate, sent] → [batch, ..., width]."""
        distinct, which = tf.unique(names)
        split = tf.raw_ops.StringSplit(input=distinct, delimiter=",", skip_empty=False)
        row, column = tf.unstack(tf.cast(split.indices, tf.int32), axis=1)
        sent, width = tf.shape(values)[-1], self.width + 1
        _require(tf.reduce_all(column < sent), "a list of names is longer than its list of values")
        position = self.table.lookup(tf.strings.strip(split.values))
        source = tf.math.unsorted_segment_min(
            column, row * width + position, tf.size(distinct) * width
        )
        source = tf.gather(tf.minimum(tf.reshape(source, [-1, width]), sent)[:, :-1], which)
        padding = [[0, 0]] * (values.shape.rank - 1) + [[0, 1]]
        padded = tf.pad(values, padding, constant_values=self.absent)
        aligned = tf.gather(padded, source, axis=values.shape.rank - 1, batch_dims=1)
        return tf.reshape(aligned, [tf.reduce_prod(tf.shape(values)[:-1]), self.width])


class _SideReader(tf.Module):
    """The user's or the items' inputs, looked up as `TableReader` does for training."""

    def __init__(self, side: Side, cells: list[str]) -> None:
        super().__init__()
        attributes = side.attributes
        self.counts = _Names(cells, 0.0)
        self.attributes = _Names([escape(name) for name in attributes], "")
        self.categorical, self.numeric = (
            np.array([attributes.index(name) for name in names], np.int32)
            for names in (side.categorical[1:], side.numeric)
        )
        self.prefixes = np.array([f"{field} " for field in range(len(side.categorical))])
        self.tokens = _table([f"{field} {value}" for field, value in side.tokens], 1, 0)

    def __call__(self, ids: tf.Tensor, inputs: dict[str, tf.Tensor], prefix: str) -> SideValues:
        counts = inputs[f"{prefix}counts"]
        _require(
            tf.reduce_all((counts >= 0) & (counts < 1e30)),
            f"{prefix}counts must be finite and not negative",
        )
        counts = self.counts(inputs[f"{prefix}count_names"], counts)
        text = self.attributes(inputs[f"{prefix}attribute_names"], inputs[f"{prefix}attributes"])
        text = tf.strings.strip(text)
        values = tf.concat([tf.reshape(ids, [-1, 1]), tf.gather(text, self.categorical, axis=1)], 1)
        numbers = tf.gather(text, self.numeric, axis=1)
        numbers = tf.where(tf.strings.regex_full_match(numbers, _NUMBER), numbers, "nan")
        tokens = self.tokens.lookup(tf.constant(self.prefixes) + values)
        return SideValues(
            counts,
            tf.ensure_shape(tokens, [None, len(self.prefixes)]),
            tf.ensure_shape(tf.strings.to_number(numbers), [None, len(self.numeric)]),
        )


class _Module(tf.Module):
    def __init__(self, ranker: Ranker, manifest: Manifest) -> None:
        super().__init__()
        spec = ranker.spec
        self.user = _SideReader(spec.user, spec.user_cells)
        self.item = _SideReader(spec.item, spec.item_cells)
        self.scenarios = _table(spec.scenarios, 1, 0)
        self.card_types = _table(spec.card_types, 1, 0)
        self.description = manifest.model_dump_json()
        # A closure, so that the Keras layers are not tracked, traced again and saved.
        self.score = lambda *values: ranker.score(*values)

    def signatures_by_name(self) -> dict[str, Any]:
        flat = _specs(user_id=1, item_id=1, scenario=1, card_type=1, **_lists("", 2))
        rank = _specs(
            user_id=1,
            scenario=1,
            item_id=2,
            card_type=2,
            **_lists("user_", 2),
            **_lists("item_", 3),
        )
        return {
            name: tf.function(function, autograph=False).get_concrete_function(**specs)
            for name, function, specs in (
                ("serving_default", self._flat, flat),
                ("rank", self._rank, rank),
                ("describe", self._describe, _specs(request=1)),
            )
        }

    def _flat(self, **inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        inputs = _same_size(inputs, 0)
        user = self.user(inputs["user_id"], inputs, "")
        item = self.item(inputs["item_id"], inputs, "")
        return self.score(user, item, self.scenarios.lookup(inputs["scenario"]), self._card(inputs))

    def _rank(self, **inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        inputs = _same_size(inputs, 0)
        by_candidate = ("item_id", "card_type", "item_counts", "item_attributes")
        inputs |= _same_size({name: inputs[name] for name in by_candidate}, 1)
        shape = tf.shape(inputs["item_id"])
        owner = tf.range(shape[0] * shape[1]) // tf.maximum(shape[1], 1)
        outputs = self.score(
            self.user(inputs["user_id"], inputs, "user_"),
            self.item(inputs["item_id"], inputs, "item_"),
            tf.gather(self.scenarios.lookup(inputs["scenario"]), owner),
            self._card(inputs),
            owner,
        )
        return {
            name: tf.reshape(x, [shape[0], shape[1], *x.shape[1:]]) for name, x in outputs.items()
        }

    def _describe(self, request: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"manifest": tf.fill(tf.shape(request), self.description)}

    def _card(self, inputs: dict[str, tf.Tensor]) -> tf.Tensor:
        card_type = tf.reshape(inputs["card_type"], [-1])
        return self.card_types.lookup(tf.where(card_type == "", DEFAULT_CARD_TYPE, card_type))


def _lists(prefix: str, rank: int) -> dict[str, int]:
    ranks = {"count_names": 1, "counts": rank, "attribute_names": 1, "attributes": rank}
    return {prefix + name: rank for name, rank in ranks.items()}


def _specs(**ranks: int) -> dict[str, tf.TensorSpec]:
    return {
        name: tf.TensorSpec(
            [None] * rank, tf.float32 if name.endswith("counts") else tf.string, name
        )
        for name, rank in ranks.items()
    }


def _same_size(inputs: dict[str, tf.Tensor], axis: int) -> dict[str, tf.Tensor]:
    """Without this, a short input would be broadcast silently."""
    sizes = tf.stack([tf.shape(tensor)[axis] for tensor in inputs.values()])
    message = f"{', '.join(sorted(inputs))} must have the same size in dimension {axis}"
    with tf.control_dependencies([_require(tf.reduce_all(sizes == sizes[0]), message)]):
        return {name: tf.identity(tensor) for name, tensor in inputs.items()}


def _require(condition: tf.Tensor, message: str) -> tf.Operation:
    return tf.raw_ops.Assert(condition=condition, data=[message])
