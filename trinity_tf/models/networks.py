"""What lies between the embeddings and the towers: Trinity, its baselines, or the user's own."""

from typing import NamedTuple

from trinity_tf.backend import keras, tf
from trinity_tf.layers.progressive_experts import ProgressiveExperts
from trinity_tf.layers.projection import Blocks, Projection
from trinity_tf.layers.scenario_extractor import ScenarioKnowledgeExtractor
from trinity_tf.layers.scenario_gate import ScenarioGate
from trinity_tf.layers.shared_layer import SharedLayer
from trinity_tf.layers.sparse_groups import GroupAxes
from trinity_tf.models.embeddings import CONTEXT_DIM, COUNT_DIM, Fields
from trinity_tf.models.own_network import rebuild_network
from trinity_tf.models.spec import Spec
from trinity_tf.schema.tasks import DURATION

PROFILE_DIM = 16


class Shared(NamedTuple):
    """What the towers take."""

    hidden: tf.Tensor
    profile: tf.Tensor | None  # Adapts the towers, if there is one.
    by_task: dict[str, tf.Tensor]  # For tasks that get something other than `hidden`.
    profile_owner: tf.Tensor | None = None  # Each candidate's profile, where they share some.


class Network(keras.layers.Layer):
    """`call` turns `Fields` into `Shared`."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(name="network")
        self.axes = GroupAxes(spec.groups)


class Trinity(Network):
    """The extractor, one shared layer, and a profile for the User Profile Adapter."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.extractor = ScenarioKnowledgeExtractor(groups=spec.groups, name="extractor")
        self.extractor.build([None, self.axes.count * spec.group_fields, COUNT_DIM])
        self.extractor.gate.build([None, 2 * CONTEXT_DIM])
        self.backbone = SharedLayer(spec.model.hidden, name="backbone")
        self.profile = Projection(PROFILE_DIM, name="profile")

    def call(self, fields: Fields) -> Shared:
        choices = [fields.scenario, fields.card]
        knowledge = self.extractor.sparse(fields.tensor, choices)
        hidden = self.backbone(fields.blocks(self.axes.pool(knowledge)), fields.owner)
        profile = self.profile(Blocks(fields.user, [fields.context]))
        return Shared(hidden, tf.nn.elu(profile), {}, fields.owner)


class PLE(Network):
    """Gated experts over the plain embeddings (Tang et al., 2020)."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.experts = ProgressiveExperts(2, spec.model.hidden, name="experts")
        self.backbone = Projection(self.experts.input_width, name="backbone")

    def call(self, fields: Fields) -> Shared:
        blocks = fields.blocks(self.axes.pool(fields.tensor.flattened()))
        for_clicks, for_durations = self.experts(self.backbone(blocks, fields.owner))
        return Shared(for_clicks, None, {DURATION: for_durations})


class PEPNet(Network):
    """A scenario gate on the counts, and user and item gates on the towers (Chang et al., 2023)."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.gate = ScenarioGate(spec.group_fields * COUNT_DIM, self.axes.count, name="gate")
        self.gate.build([None, CONTEXT_DIM])
        self.backbone = SharedLayer(spec.model.hidden, name="backbone")
        self.profile = Projection(PROFILE_DIM, name="profile")

    def call(self, fields: Fields) -> Shared:
        gated = self.gate.sparse(fields.tensor.flattened(), [fields.scenario])
        hidden = self.backbone(fields.blocks(self.axes.pool(gated)), fields.owner)
        profile = self.profile(Blocks(fields.user, [*fields.item]), fields.owner)
        return Shared(hidden, tf.nn.elu(profile), {})


class Own(Network):
    """The user's Keras model, on a projection of every embedding.

    The projection grows with new scenarios and attributes, so the model itself need not.
    """

    def __init__(self, spec: Spec, description: str) -> None:
        super().__init__(spec)
        self.model = rebuild_network(description)
        self.backbone = Projection(self.model.input_shape[1], name="backbone")

    def call(self, fields: Fields, training: bool = False) -> Shared:
        blocks = fields.blocks(self.axes.pool(fields.tensor.flattened()))
        hidden = self.model(self.backbone(blocks, fields.owner), training=training)
        return Shared(hidden, None, {})


def build_network(spec: Spec) -> Network:
    if spec.own_network:
        return Own(spec, spec.own_network)
    return {"trinity": Trinity, "ple": PLE, "pepnet": PEPNet}[spec.variant.network](spec)
