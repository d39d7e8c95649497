"""The embeddings that every network starts from."""

from typing import NamedTuple

from trinity_tf.backend import keras, tf
from trinity_tf.layers.attribute_embedding import AttributeEmbedding
from trinity_tf.layers.bin_embedding import BinEmbedding
from trinity_tf.layers.projection import Blocks
from trinity_tf.layers.scenario_gate import Choice
from trinity_tf.layers.sparse_groups import GroupAxes, SparseGroups
from trinity_tf.models.encoder import COUNT_BINS, NUMBER_BINS, Batch
from trinity_tf.models.spec import Side, Spec

COUNT_DIM = 3
CONTEXT_DIM = 8


class Fields(NamedTuple):
    """A batch's embeddings. Blocks are shaped [rows, field, dim]."""

    tensor: SparseGroups
    tensor_owner: tf.Tensor | None  # Each candidate's row of `tensor`; None if each has its own.
    user: list[tf.Tensor]  # One row per user; `owner` maps candidates to them.
    item: list[tf.Tensor]
    signals: list[tf.Tensor]
    scenario: Choice
    card: Choice
    context: tf.Tensor  # A block of those two's embeddings, with a constant for the bias.
    owner: tf.Tensor | None

    def blocks(self, tensor: list[tf.Tensor]) -> Blocks:
        """Everything, with `tensor` standing for the count tensor."""
        return Blocks(self.user, [self.context, *tensor, *self.item, *self.signals])

    def tensor_by_candidate(self) -> SparseGroups:
        return self.tensor.flattened().take(self.tensor_owner)


class Embeddings(keras.layers.Layer):
    """All start at zero, so that a new scenario, card type or value changes no score at first."""

    def __init__(self, spec: Spec, dropout: float) -> None:
        super().__init__(name="embeddings")
        self.all_card_types = spec.variant.all_card_types
        _, self.group_cards = GroupAxes(spec.groups).positions
        self.counts = BinEmbedding(COUNT_BINS, COUNT_DIM, "zeros", name="counts")
        self.counts.build([None, len(spec.groups) * spec.group_fields])

        def attributes(side: Side, name: str) -> AttributeEmbedding:
            dim = spec.model.embedding_dim
            return AttributeEmbedding(len(side.tokens), NUMBER_BINS, dim, dropout, name=name)

        def table(values: list[str], name: str) -> tf.Variable:
            return self.add_weight(name, (len(values) + 1, CONTEXT_DIM), initializer="zeros")

        self.user = attributes(spec.user, "user")
        self.item = attributes(spec.item, "item")
        self.scenario = table(spec.scenarios, "scenario")
        self.card = table(spec.card_types, "card")

    @property
    def decayed_weights(self) -> list[tf.Variable]:
        """Those that could memorise users and items."""
        return [self.user.table, self.item.table, self.counts.steps]

    def call(self, batch: Batch, training: bool = False) -> Fields:
        owner = batch.get("owner")
        tensor, tensor_owner = batch["tensor"], owner
        if not self.all_card_types:
            is_own_card = batch["card"][:, None, None] == self.group_cards[:, None]
            tensor = tensor if owner is None else tf.gather(tensor, owner)
            tensor, tensor_owner = tf.where(is_own_card, tensor, tf.zeros([], tf.uint8)), None
        # An unseen scenario has nothing of its own, so the shared weights must serve it.
        known_scenarios = tf.pad(self.scenario[1:], [[1, 0], [0, 0]])
        scenario, card = (
            Choice(known_scenarios, batch["scenario"]),
            Choice(self.card, batch["card"]),
        )
        context = tf.concat([tf.gather(*scenario), tf.gather(*card)], axis=1)
        return Fields(
            tensor=self.counts.sparse(tensor),
            tensor_owner=tensor_owner,
            user=[*self.user(batch["user_tokens"], batch["user_bins"], training=training)],
            item=[*self.item(batch["item_tokens"], batch["item_bins"], training=training)],
            signals=[batch["signals"]] if "signals" in batch else [],
            scenario=scenario,
            card=card,
            context=tf.pad(context, [[0, 0], [0, 1]], constant_values=1)[:, None],
            owner=owner,
        )
