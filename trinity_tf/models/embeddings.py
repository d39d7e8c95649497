"""The embeddings that every network starts from."""

from typing import NamedTuple

from trinity_tf.backend import keras, tf
from trinity_tf.layers.attribute_embedding import AttributeEmbedding
from trinity_tf.layers.bin_embedding import BinEmbedding
from trinity_tf.layers.content_embedding import BagEmbedding, VectorEmbedding
from trinity_tf.layers.projection import Blocks
from trinity_tf.layers.scenario_gate import Choice
from trinity_tf.layers.sparse_groups import GroupAxes, SparseGroups
from trinity_tf.models.encoder import COUNT_BINS, NUMBER_BINS, Batch
from trinity_tf.models.sides import Side
from trinity_tf.models.spec import Spec

COUNT_DIM = 3
CONTEXT_DIM = 8

_CONTEXT_DROPOUT = 0.05  # It is never cold, but a caller may leave it out.


class Fields(NamedTuple):
    """A batch's embeddings. Blocks are shaped [rows, field, dim].

    The tensor, the user, the scenario, the card type and the context have a row for each of the
    batch's `Cases`, and the others one for each candidate.
    """

    tensor: SparseGroups
    user: list[tf.Tensor | None]
    item: list[tf.Tensor]
    signals: list[tf.Tensor]
    # Only some logs have these. A block that is None keeps its place in the list.
    content: list[tf.Tensor | None]  # The item's bags and vectors.
    responses: list[tf.Tensor | None]
    scenario: Choice
    card: Choice
    context: tf.Tensor  # A block of those two's embeddings, with a constant for the bias.
    owner: tf.Tensor | None  # Each candidate's case; None if each has its own.

    def blocks(self, tensor: list[tf.Tensor]) -> Blocks:
        """Everything, with `tensor` standing for the count tensor."""
        return Blocks(self.user, self.by_candidate, [self.context, *tensor])

    @property
    def by_candidate(self) -> list[tf.Tensor | None]:
        return [*self.item, *self.signals, *self.content, *self.responses]


class Described(NamedTuple):
    """A user's or an item's embeddings, apart from those of its numbers, which include ages."""

    tokens: tf.Tensor
    bags: tf.Tensor | None
    vectors: tf.Tensor | None


class Content(keras.layers.Layer):
    """One side's tags, words and vectors. It has no weights for what the side lacks."""

    def __init__(self, side: Side, dim: int) -> None:
        super().__init__()
        self.bags = BagEmbedding(len(side.terms), dim) if side.bags else None
        sizes = [vector.size for vector in side.vectors]
        self.vectors = VectorEmbedding(sizes, dim) if sizes else None

    def embed(self, batch: Batch, side: str) -> list[tf.Tensor | None]:
        return [
            self.bags(batch[f"{side}_bags"]) if self.bags else None,
            self.vectors(batch[f"{side}_vectors"]) if self.vectors else None,
        ]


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
            for_context = min(dropout, _CONTEXT_DROPOUT)
            rates = [for_context if n.startswith("context_") else dropout for n in side.categorical]
            return AttributeEmbedding(len(side.tokens), NUMBER_BINS, dim, rates, name=name)

        def table(values: list[str], name: str) -> tf.Variable:
            return self.add_weight(name, (len(values) + 1, CONTEXT_DIM), initializer="zeros")

        self.user = attributes(spec.user, "user")
        self.item = attributes(spec.item, "item")
        self.user_content = Content(spec.user, spec.model.embedding_dim)
        self.item_content = Content(spec.item, spec.model.embedding_dim)
        self.scenario = table(spec.scenarios, "scenario")
        self.card = table(spec.card_types, "card")

    @property
    def decayed_weights(self) -> list[tf.Variable]:
        """Those that could memorise users and items."""
        content = self.user_content.weights + self.item_content.weights
        return [self.user.table, self.item.table, self.counts.steps, *content]

    def describe(self, batch: Batch, side: str, training: bool = False) -> Described:
        """What stays the same from request to request. A batch may bring it ready made."""
        if f"{side}_described" in batch:
            return batch[f"{side}_described"]
        by_side = {"user": (self.user, self.user_content), "item": (self.item, self.item_content)}
        attributes, content = by_side[side]
        tokens = attributes(batch[f"{side}_tokens"], training=training)
        return Described(tokens, *content.embed(batch, side))

    def call(self, batch: Batch, training: bool = False) -> Fields:
        tensor = batch["tensor"]
        if not self.all_card_types:
            is_own_card = batch["card"][:, None, None] == self.group_cards[:, None]
            tensor = tf.where(is_own_card, tensor, tf.zeros([], tf.uint8))
        # An unseen scenario has nothing of its own, so the shared weights must serve it.
        known_scenarios = tf.pad(self.scenario[1:], [[1, 0], [0, 0]])
        scenario, card = (
            Choice(known_scenarios, batch["scenario"]),
            Choice(self.card, batch["card"]),
        )
        context = tf.concat([tf.gather(*scenario), tf.gather(*card)], axis=1)
        user = self.describe(batch, "user", training)
        item = self.describe(batch, "item", training)
        return Fields(
            tensor=self.counts.sparse(tensor, every_group="every_group" in batch),
            user=[user.tokens, self.user.numbers(batch["user_bins"]), user.bags, user.vectors],
            item=[item.tokens, self.item.numbers(batch["item_bins"])],
            signals=[batch["signals"]] if "signals" in batch else [],
            content=[item.bags, item.vectors],
            responses=[batch.get("tastes"), batch.get("responses")],
            scenario=scenario,
            card=card,
            context=tf.pad(context, [[0, 0], [0, 1]], constant_values=1)[:, None],
            owner=batch.get("owner"),
        )
