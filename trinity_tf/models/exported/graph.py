"""The SavedModel: raw values in, with the vocabularies and bins inside.

Under TF Serving's batching an error fails every caller in the batch, so a row with bad values is
answered with NaN instead.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from trinity_tf.backend import tf
from trinity_tf.models.exported.manifest import MANIFEST_FILE, Manifest
from trinity_tf.models.exported.signatures import BY_CANDIDATE, MAX_COUNT
from trinity_tf.models.exported.warmup import write_warmup
from trinity_tf.models.spec import Side
from trinity_tf.models.table_reader import LONGEST_NUMBER, SideValues, Values
from trinity_tf.models.weights import frozen
from trinity_tf.schema.columns import DEFAULT_CARD_TYPE
from trinity_tf.schema.features import escape
from trinity_tf.schema.spelling import other_spellings

if TYPE_CHECKING:
    from trinity_tf.models.ranker import Ranker

# What Polars reads as a finite number in training. Any other text is an absent value there too.
_NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"


def export(ranker: "Ranker", folder: Path) -> Manifest:
    """Writes the SavedModel, and returns the list of its inputs that is saved with it."""
    manifest = Manifest.of(ranker.spec)
    module = _Module(ranker, manifest)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    with frozen(ranker):
        tf.saved_model.save(module, str(folder), module.signatures_by_name(), options)
    (folder / MANIFEST_FILE).parent.mkdir(exist_ok=True)
    (folder / MANIFEST_FILE).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
    write_warmup(folder, manifest)
    return manifest


def _table(numbers: Mapping[str, int], default: int) -> Any:
    """A table cannot be empty, so it has a spare key."""
    keys, values = (
        tf.constant([*numbers, b"\xff"]),
        np.array([*numbers.values(), default], np.int32),
    )
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), default)


def _vocabulary(values: Iterable[tuple[str, str]]) -> Any:
    """Numbers each prefixed value from 1, also under its other spellings. Anything else is 0.

    So a caller may send `True` or `12.0`, and the graph spends nothing on respelling.
    """
    numbers: dict[str, int] = {}
    others: dict[str, int] = {}
    for number, (prefix, value) in enumerate(values, 1):
        numbers[prefix + value] = number
        others |= {prefix + other: number for other in other_spellings(value)}
    return _table(numbers | others, 0)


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

    def __init__(self, side: Side, cells: list[str]) -> None:
        super().__init__()
        attributes = side.attributes
        self.counts = _Names(cells, 0.0)
        self.attributes = _Names([escape(name) for name in attributes], "")
        self.categorical = np.array([*map(attributes.index, side.categorical[1:])], np.int32)
        self.numeric = np.array([*map(attributes.index, side.numeric)], np.int32)
        self.prefixes = np.array([f"{field} " for field in range(len(side.categorical))])
        self.tokens = _vocabulary((f"{field} ", value) for field, value in side.tokens)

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
        text = tf.strings.strip(text)
        values = tf.concat([tf.reshape(ids, [-1, 1]), tf.gather(text, self.categorical, axis=1)], 1)
        numbers = tf.gather(text, self.numeric, axis=1)
        is_short = tf.strings.length(numbers) <= LONGEST_NUMBER
        numbers = tf.where(tf.strings.regex_full_match(numbers, _NUMBER) & is_short, numbers, "nan")
        tokens = self.tokens.lookup(tf.constant(self.prefixes) + values)
        side = SideValues(
            counts,
            tf.ensure_shape(tokens, [None, len(self.prefixes)]),
            tf.ensure_shape(tf.strings.to_number(numbers), [None, len(self.numeric)]),
        )
        return side, valid


class _Module(tf.Module):
    def __init__(self, ranker: "Ranker", manifest: Manifest) -> None:
        super().__init__()
        spec = ranker.spec
        self.user = _SideReader(spec.user, spec.user_cells)
        self.item = _SideReader(spec.item, spec.item_cells)
        self.scenarios = _vocabulary(("", name) for name in spec.scenarios)
        self.card_types = _vocabulary(("", name) for name in spec.card_types)
        self.description = manifest.model_dump_json()
        # A closure, so that the Keras layers are not tracked, traced again and saved.
        self.score = lambda values, owner=None: ranker.call(ranker.encoder(values, owner))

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
        inputs = _same_rows(inputs)
        user, valid_user = self.user(inputs["user_id"], inputs, "")
        item, valid_item = self.item(inputs["item_id"], inputs, "")
        scenario = self.scenarios.lookup(inputs["scenario"])
        outputs = self.score(Values(user, item, scenario, self._card(inputs)))
        return _nan_unless(valid_user & valid_item, outputs)

    def _rank(self, **inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        inputs = _same_rows(inputs)
        # If one caller's inputs differ in length, the others' candidates fit in the shortest.
        lengths = _sizes([inputs[name] for name in BY_CANDIDATE], axis=1)
        candidates, asked = tf.reduce_min(lengths), lengths[BY_CANDIDATE.index("item_id")]
        inputs |= {name: inputs[name][:, :candidates] for name in BY_CANDIDATE}
        users = tf.size(inputs["user_id"])
        owner = tf.range(users * candidates) // tf.maximum(candidates, 1)
        user, valid_user = self.user(inputs["user_id"], inputs, "user_")
        item, valid_item = self.item(inputs["item_id"], inputs, "item_")
        scenario = self.scenarios.lookup(inputs["scenario"])
        outputs = self.score(Values(user, item, scenario, self._card(inputs)), owner)
        outputs = {
            name: tf.reshape(x, [users, candidates, *x.shape[1:]]) for name, x in outputs.items()
        }
        outputs = _nan_unless(tf.expand_dims(valid_user, 1) & valid_item, outputs)
        cut_off = [[0, 0], [0, asked - candidates], [0, 0]]
        return {
            name: tf.pad(x, cut_off[: x.shape.rank], constant_values=np.nan)
            for name, x in outputs.items()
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


def _same_rows(inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """Without this, a short input would be broadcast silently.

    It cannot fail a batch: TF Serving refuses such a request before it joins one.
    """
    sizes = _sizes(list(inputs.values()), axis=0)
    message = f"{', '.join(sorted(inputs))} must have the same size in dimension 0"
    check = tf.raw_ops.Assert(condition=tf.reduce_all(sizes == sizes[0]), data=[message])
    with tf.control_dependencies([check]):
        return {name: tf.identity(tensor) for name, tensor in inputs.items()}


def _sizes(tensors: list[tf.Tensor], axis: int) -> tf.Tensor:
    """Each tensor's size along `axis`, with one gather, as a slice for each is slower."""
    starts = np.cumsum([0, *(tensor.shape.rank for tensor in tensors[:-1])])
    return tf.gather(tf.concat([tf.shape(tensor) for tensor in tensors], 0), starts + axis)


def _nan_unless(valid: tf.Tensor, outputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    zero_or_nan = tf.where(valid, 0.0, np.nan)
    by_class = tf.expand_dims(zero_or_nan, -1)
    return {
        name: x + (zero_or_nan if x.shape.rank == valid.shape.rank else by_class)
        for name, x in outputs.items()
    }
