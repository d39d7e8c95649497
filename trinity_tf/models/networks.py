"""Trinity and its baselines, as compositions of the same layers."""

from typing import NamedTuple

from trinity_tf.backend import tf, tfrs
from trinity_tf.layers.attribute_embedding import AttributeEmbedding
from trinity_tf.layers.calibration import ScenarioCalibration
from trinity_tf.layers.dense_to_sparse import DenseToSparse
from trinity_tf.layers.progressive_experts import ProgressiveExperts
from trinity_tf.layers.projection import Projection
from trinity_tf.layers.scenario_extractor import ScenarioKnowledgeExtractor
from trinity_tf.layers.scenario_gate import Choice, ScenarioGate
from trinity_tf.layers.scenario_linear import ScenarioLinear
from trinity_tf.layers.shared_layer import SharedLayer
from trinity_tf.layers.sparse_groups import GroupAxes, SparseGroups
from trinity_tf.layers.tower import Tower
from trinity_tf.models.encoder import COUNT_BINS, GROUP_FIELDS, NUMBER_BINS, Batch
from trinity_tf.models.spec import Spec
from trinity_tf.variants import VARIANTS

COUNT_DIM = 3
CONTEXT_DIM = 8
PROFILE_DIM = 16
DURATION_WEIGHT = 0.3

# The click and duration towers' inputs, and the profile that adapts the towers.
Shared = tuple[list[tf.Tensor], tf.Tensor | None]


class Fields(NamedTuple):
    """A batch's embeddings. Blocks are shaped [rows, field, dim]."""

    tensor: SparseGroups
    tensor_owner: tf.Tensor | None
    user: list[tf.Tensor]  # One row per user; `owner` maps candidates to them.
    item: list[tf.Tensor]
    choices: list[Choice]  # The scenario and the card type,
    context: tf.Tensor  # and a block of their embeddings, with a constant for the bias.
    owner: tf.Tensor | None

    def blocks(self, tensor: list[tf.Tensor]) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        return self.user, [self.context, *tensor, *self.item]


class Network(tfrs.Model):
    """The inputs, towers and losses that all models share. Subclasses supply the middle."""

    def __init__(self, spec: Spec, dropout: float = 0) -> None:
        super().__init__(name="network")
        self.variant = VARIANTS[spec.model.name]
        self.axes = GroupAxes(spec.groups)
        size = spec.model
        self.counts = DenseToSparse(
            self.axes.count, GROUP_FIELDS, COUNT_BINS, COUNT_DIM, name="counts"
        )
        self.user, self.item = (
            AttributeEmbedding(
                len(side.tokens),
                len(side.numeric),
                NUMBER_BINS,
                size.embedding_dim,
                dropout,
                name=n,
            )
            for n, side in (("user", spec.user), ("item", spec.item))
        )
        self.scenario, self.card = (
            self.add_weight(name, (len(values) + 1, CONTEXT_DIM), initializer="zeros")
            for name, values in (("scenario", spec.scenarios), ("card", spec.card_types))
        )
        self.towers = [Tower(size.tower, 1, name="click")]
        if spec.duration_edges:
            self.towers.append(Tower(size.tower, len(spec.duration_edges), name="duration"))
        self.linear = ScenarioLinear(len(spec.scenarios), name="linear")
        self.calibration = ScenarioCalibration(len(spec.scenarios), spec.heads, name="calibration")
        self.task = tfrs.tasks.Ranking(loss=_weighted_log_loss)

    @property
    def decayed_weights(self) -> list[tf.Variable]:
        """The embeddings that could memorise users and items."""
        return [self.user.table, self.item.table, self.counts.embedding.steps]

    def shared(self, fields: Fields) -> Shared:
        raise NotImplementedError

    def call(self, batch: Batch, training: bool = False) -> tf.Tensor:
        """The logits [rows, heads]."""
        fields = self._embed(batch, training)
        inputs, profile = self.shared(fields)
        logits = [tower(x, profile) for tower, x in zip(self.towers, inputs, strict=False)]
        if self.variant.extras:
            logits[0] += self.linear((fields.user, fields.item), batch["scenario"], fields.owner)
        return self.calibration(tf.concat(logits, axis=1), batch["scenario"])

    def compute_loss(self, inputs: Batch, training: bool = False) -> tf.Tensor:
        """`mask` says which heads a row trains; `shift` undoes how the rows were sampled."""
        logits = self(inputs, training=training) + inputs["shift"]
        weight = inputs["mask"] * ([1.0] + [DURATION_WEIGHT] * (logits.shape[1] - 1))
        replicas = self.distribute_strategy.num_replicas_in_sync  # Their gradients are summed.
        return self.task(inputs["labels"], logits, weight / replicas)

    def _embed(self, batch: Batch, training: bool) -> Fields:
        owner = batch.get("owner")
        tensor, tensor_owner = batch["tensor"], owner
        if not self.variant.all_card_types:
            own_card = batch["card"][:, None, None] == self.axes.positions[1][:, None]
            tensor = tensor if owner is None else tf.gather(tensor, owner)
            tensor, tensor_owner = tf.where(own_card, tensor, tf.zeros([], tf.uint8)), None
        choices = [Choice(self.scenario, batch["scenario"]), Choice(self.card, batch["card"])]
        context = tf.concat([tf.gather(*choice) for choice in choices], axis=1)
        context = tf.pad(context, [[0, 0], [0, 1]], constant_values=1)[:, None]
        user = self.user(batch["user_tokens"], batch["user_bins"], training=training)
        item = [*self.item(batch["item_tokens"], batch["item_bins"], training=training)]
        item += [batch["signals"]] if self.variant.extras else []
        return Fields(self.counts(tensor), tensor_owner, [*user], item, choices, context, owner)


class Trinity(Network):
    """The extractor, one shared layer, and towers under the User Profile Adapter."""

    def __init__(self, spec: Spec, dropout: float = 0) -> None:
        super().__init__(spec, dropout)
        self.extractor = ScenarioKnowledgeExtractor(
            self.axes, GROUP_FIELDS, COUNT_DIM, CONTEXT_DIM, name="extractor"
        )
        self.backbone = SharedLayer(spec.model.hidden, name="backbone")
        self.profile = Projection(PROFILE_DIM, name="profile")

    def shared(self, fields: Fields) -> Shared:
        knowledge = self.extractor(fields.tensor, fields.choices, fields.tensor_owner)
        hidden = self.backbone(fields.blocks(self.axes.pool(knowledge)), fields.owner)
        profile = self.profile((fields.user, [fields.context]), fields.owner)
        return [hidden, hidden], tf.nn.elu(profile)


class PLE(Network):
    """Gated experts over the plain embeddings (Tang et al., 2020)."""

    def __init__(self, spec: Spec, dropout: float = 0) -> None:
        super().__init__(spec, dropout)
        self.experts = ProgressiveExperts(2, spec.model.hidden, name="experts")
        self.backbone = Projection(self.experts.input_width, name="backbone")

    def shared(self, fields: Fields) -> Shared:
        tensor = self.axes.pool(fields.tensor.flattened().take(fields.tensor_owner))
        return self.experts(self.backbone(fields.blocks(tensor), fields.owner)), None


class PEPNet(Network):
    """A scenario gate on the counts, and user and item gates on the towers (Chang et al., 2023)."""

    def __init__(self, spec: Spec, dropout: float = 0) -> None:
        super().__init__(spec, dropout)
        width = GROUP_FIELDS * COUNT_DIM
        self.gate = ScenarioGate(1, CONTEXT_DIM, self.axes.count, width, name="gate")
        self.backbone = SharedLayer(spec.model.hidden, name="backbone")
        self.profile = Projection(PROFILE_DIM, name="profile")

    def shared(self, fields: Fields) -> Shared:
        tensor = self.gate(fields.tensor.flattened().take(fields.tensor_owner), fields.choices[:1])
        hidden = self.backbone(fields.blocks(self.axes.pool(tensor)), fields.owner)
        profile = self.profile((fields.user, fields.item[:2]), fields.owner)
        return [hidden, hidden], tf.nn.elu(profile)


def build_network(spec: Spec, dropout: float = 0) -> Network:
    networks = {"trinity": Trinity, "ple": PLE, "pepnet": PEPNet}
    return networks[VARIANTS[spec.model.name].network](spec, dropout)


def _weighted_log_loss(y_true: tf.Tensor, y_pred: tf.Tensor, sample_weight: tf.Tensor) -> tf.Tensor:
    losses = (tf.nn.softplus(y_pred) - y_true * y_pred) * sample_weight
    return tf.reduce_mean(tf.reduce_sum(losses, axis=1))
