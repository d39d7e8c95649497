import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from trinity_tf.backend import tf
from trinity_tf.config import ScoreConfig
from trinity_tf.layers.attribute_embedding import AttributeEmbedding
from trinity_tf.layers.bin_embedding import BinEmbedding
from trinity_tf.layers.bins import BinEdges, EqualFrequencyBins
from trinity_tf.layers.dense_to_sparse import DenseToSparse
from trinity_tf.layers.heads import Heads
from trinity_tf.layers.profile_adapter import UserProfileAdapter
from trinity_tf.layers.scenario_extractor import ScenarioKnowledgeExtractor
from trinity_tf.layers.scenario_gate import Choice, ScenarioGate
from trinity_tf.layers.senet import SENet
from trinity_tf.layers.signals import Signals
from trinity_tf.layers.sparse_groups import GroupAxes, SparseGroups

GROUPS = [(0, 1), (1, 1), (1, 2)]
LOG_3 = math.log(3)  # 2·sigmoid of it is 1.5.


def groups(values):
    """Row 0 has groups 0 and 2, row 1 has none, and row 2 has group 1."""
    return SparseGroups(
        tf.constant([0, 0, 2]), tf.constant([0, 2, 1]), tf.constant(values, tf.float32), 3
    )


def test_bins_have_equal_frequency_and_zero_has_its_own():
    layer = EqualFrequencyBins(
        BinEdges.fit([np.arange(1, 101), np.array([1, 1, 1, 9]), np.array([])], 4)
    )
    values = np.float32([[0, 0, 0], [25, 1, 5], [26, 9, 5], [1e9, 4, 5]])
    expected = [[0, 0, 0], [1, 1, 1], [2, 2, 1], [4, 1, 1]]
    assert_array_equal(layer(values, values > 0), expected)
    assert_array_equal(layer(values[2:3], values[2:3] > 0), expected[2:3])


def test_bin_embeddings_accumulate_and_are_inherited_by_value():
    layer = BinEmbedding(1, 3, 1)
    layer.steps.assign([[[1], [10], [100]]])
    bins, field = np.arange(4), np.int32(0)
    assert_array_equal(layer(bins, field)[:, 0], [0, 1, 11, 111])
    grown = BinEmbedding(2, 3, 1)
    grown.inherit(layer.steps.numpy(), np.array([[2, 3, 3]]))
    assert_array_equal(grown(bins, field)[:, 0], [0, 11, 111, 111])
    assert_array_equal(grown(bins, field + 1)[:, 0], [0, 0, 0, 0])


def test_dense_to_sparse_keeps_the_active_groups():
    bins = np.zeros((2, 3, 8), np.uint8)
    bins[1, 2, 5] = 2
    layer = DenseToSparse(3, 8, 2, 1)
    layer.embedding.steps.assign(np.arange(48).reshape(24, 2, 1))
    result = layer(tf.constant(bins))
    assert (result.row.numpy().tolist(), result.group.numpy().tolist()) == ([1], [2])
    assert_array_equal(result.values[0, :, 0], [0, 0, 0, 0, 0, 42 + 43, 0, 0])


def test_groups_are_pooled_along_each_axis_and_taken_by_owner():
    sparse = groups([[1], [10], [100]])
    by_scenario, by_card = GroupAxes(GROUPS).pool(sparse.take(tf.constant([2, 0, 1, 0])))
    assert_array_equal(by_scenario[..., 0], [[0, 100], [1, 10], [0, 0], [1, 10]])
    assert_array_equal(by_card[..., 0], [[0, 100, 0], [0, 1, 10], [0, 0, 0], [0, 1, 10]])


def test_senet_weights_a_field_by_the_rows_other_fields():
    layer, sparse = SENet(GroupAxes(GROUPS), 1), groups([[[0, 2]], [[4, 4]], [[4, 4]]])
    assert_allclose(layer(sparse).values, sparse.values)
    for weight in layer.weights:
        weight.assign(tf.zeros_like(weight))
    layer.squeeze[0].kernel[0, 0, 0].assign(1)  # Scenario 0's mean, which is 1 in row 0,
    layer.by_card[0, 2, 0].assign(LOG_3)  # excites card type 2.
    assert_allclose(layer(sparse).values[:, 0], [[0, 2], [6, 6], [4, 4]], rtol=1e-6)


def test_the_gate_is_twice_a_sigmoid_of_the_scenario():
    layer = ScenarioGate(1, 1, 3, 1)
    layer.kernel.assign([[[[1], [-1], [0]]]])
    choice = Choice(tf.constant([[0], [LOG_3]]), tf.constant([1, 0, 1]))
    assert_allclose(layer(groups([[2], [2], [2]]), [choice]).values[:, 0], [3, 2, 1], rtol=1e-6)


def test_the_extractor_compresses_to_a_third():
    layer = ScenarioKnowledgeExtractor(GroupAxes(GROUPS), 8, 3, 2)
    choice = Choice(tf.zeros([1, 2]), tf.zeros([3], tf.int32))
    assert layer(groups(np.ones((3, 8, 3))), [choice, choice]).values.shape == (3, 8)


def test_the_adapter_starts_neutral_and_follows_the_profile():
    layer, hidden, profile = UserProfileAdapter(2), tf.ones([1, 2]), tf.constant([[LOG_3]])
    assert_allclose(layer(hidden, profile), [[1, 1]])
    layer.gate.kernel.assign([[1, -1]])
    assert_allclose(layer(hidden, profile), [[1.5, 0.5]], rtol=1e-6)


def test_an_unseen_value_embeds_to_zero():
    layer = AttributeEmbedding(1, 0, 4, 1, dropout=0.5)
    layer.table.assign([[7], [3]])
    assert_array_equal(layer(tf.constant([[0, 1]]), tf.zeros([1, 0], tf.uint8))[0], [[[0], [3]]])


def test_heads_by_hand():
    layer = Heads([1, 10, 100], 3, ScoreConfig(click=1, satisfied=2, seconds=0.1))
    outputs = {name: x.numpy()[0] for name, x in layer(tf.constant([[0, LOG_3, 0]])).items()}
    assert_allclose(outputs.pop("p_duration"), [0.25, 0.375, 0.375], rtol=1e-6)
    expected = {"p_click": 0.5, "p_satisfied": 0.1875, "expected_seconds": 20.75, "score": 2.95}
    assert outputs == pytest.approx(expected)


def test_without_durations_a_click_satisfies():
    outputs = Heads([], 3, ScoreConfig())(tf.constant([[0.0]]))
    assert {name: float(x[0]) for name, x in outputs.items()} == {
        "p_click": 0.5,
        "p_satisfied": 0.5,
        "score": 1,
    }


def test_a_users_lift_is_relative_to_each_scenarios_base_rate():
    layer = Signals([(0, 1), (1, 1), (2, 1)], [0.3, 0.5, 0.1], 0, all_card_types=True)
    user = np.zeros((2, 3 * 8 + 4), np.float32)
    user[0, 14:16] = user[1, 22:24] = 20, 10  # The month's views and clicks, in scenario 1 or 2.
    ones, rows = tf.constant([1, 1]), tf.constant([0, 1])
    signals = layer(user, np.zeros((2, 3 * 8 + 12), np.float32), ones, ones, rows).numpy()
    month_on_this_card = signals[:, 4 + 3]
    assert_allclose(month_on_this_card[:, 0], math.log(21) / 3, rtol=1e-6)
    assert_allclose(month_on_this_card[:, 1], [0, 2 * math.log(12 / 4 * 20 / 12)], atol=1e-5)
