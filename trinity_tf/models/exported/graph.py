"""The SavedModel: raw values in, with the vocabularies and bins inside.

Under TF Serving's batching an error fails every caller in the batch, so a row with bad values is
answered with NaN instead.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from trinity_tf.backend import tf
from trinity_tf.models.cases import Cases
from trinity_tf.models.dense.graph import write_dense
from trinity_tf.models.exported.manifest import MANIFEST_FILE, Manifest
from trinity_tf.models.exported.readers import Readers
from trinity_tf.models.exported.signatures import BY_CANDIDATE
from trinity_tf.models.exported.warmup import write_warmup
from trinity_tf.models.table_reader import Values
from trinity_tf.models.weights import frozen

if TYPE_CHECKING:
    from trinity_tf.models.ranker import Ranker


def export(ranker: "Ranker", folder: Path) -> Manifest:
    """Writes the SavedModel, and returns the list of its inputs that is saved with it."""
    manifest = Manifest.of(ranker.spec)
    module = _Module(ranker, manifest)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    with frozen(ranker):
        tf.saved_model.save(module, str(folder), module.signatures_by_name(), options)
        (folder / MANIFEST_FILE).parent.mkdir(exist_ok=True)
        write_dense(ranker, module.readers, folder)
    (folder / MANIFEST_FILE).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
    write_warmup(folder, manifest)
    return manifest


class _Module(tf.Module):
    def __init__(self, ranker: "Ranker", manifest: Manifest) -> None:
        super().__init__()
        self.readers = Readers(ranker.spec)
        self.description = manifest.model_dump_json()
        # A closure, so that the Keras layers are not tracked, traced again and saved.
        self.score = lambda values, cases=None: ranker.call(ranker.encoder(values, cases))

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
        user, valid_user = self.readers.user(inputs["user_id"], inputs, "")
        item, valid_item = self.readers.item(inputs["item_id"], inputs, "")
        scenario = self.readers.scenarios.lookup(inputs["scenario"])
        outputs = self.score(Values(user, item, scenario, self.readers.card(inputs["card_type"])))
        return _nan_unless(valid_user & valid_item, outputs)

    def _rank(self, **inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        inputs = _same_rows(inputs)
        # If one caller's inputs differ in length, the others' candidates fit in the shortest.
        lengths = _sizes([inputs[name] for name in BY_CANDIDATE], axis=1)
        candidates, asked = tf.reduce_min(lengths), lengths[BY_CANDIDATE.index("item_id")]
        inputs |= {name: inputs[name][:, :candidates] for name in BY_CANDIDATE}
        users = tf.size(inputs["user_id"])
        owner = tf.range(users * candidates) // tf.maximum(candidates, 1)
        user, valid_user = self.readers.user(inputs["user_id"], inputs, "user_")
        item, valid_item = self.readers.item(inputs["item_id"], inputs, "item_")
        scenario = self.readers.scenarios.lookup(inputs["scenario"])
        card = self.readers.card(inputs["card_type"])
        outputs = self.score(
            Values(user, item, scenario, card), Cases.among(owner, card, self.readers.cards)
        )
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
