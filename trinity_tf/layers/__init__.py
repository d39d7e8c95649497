"""The model's blocks as ordinary Keras layers, one to a file.

They take plain tensors, and save and load with any model that holds them.

Every weight that grows with the data (scenarios, card types, attributes) grows at the end of an
axis, so a grown model can start out as the old one.
"""

from trinity_tf.layers.bin_embedding import BinEmbedding
from trinity_tf.layers.bins import EqualFrequencyBins
from trinity_tf.layers.dense_to_sparse import DenseToSparse
from trinity_tf.layers.duration_heads import DurationHeads
from trinity_tf.layers.profile_adapter import UserProfileAdapter
from trinity_tf.layers.scenario_extractor import ScenarioKnowledgeExtractor
from trinity_tf.layers.scenario_gate import ScenarioGate
from trinity_tf.layers.senet import SENet

__all__ = [
    "BinEmbedding",
    "DenseToSparse",
    "DurationHeads",
    "EqualFrequencyBins",
    "SENet",
    "ScenarioGate",
    "ScenarioKnowledgeExtractor",
    "UserProfileAdapter",
]
