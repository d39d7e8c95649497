import doctest
import math
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from trinity_tf import layers
from trinity_tf.backend import keras, tf
from trinity_tf.layers.attribute_embedding import AttributeEmbedding
from trinity_tf.layers.scenario_gate import Choice
from trinity_tf.layers.sparse_groups import GroupAxes, SparseGroups

GROUPS = [(0, 1), (1, 1), (1, 2)]
LOG_3 = math.log(3)  # 2·sigmoid of it is 1.5.
RNG = np.random.default_rng(0)

# Each exported layer with arguments other than its defaults, and the shapes of its inputs.
EXPORTED = {
    "BinEmbedding": ({"bins": 5, "dim": 2}, [(4,)]),
    "DenseToSparse": ({"bins": 4, "dim": 2}, [(4,)]),
    "DurationHeads": ({"class_seconds": [1, 10, 100]}, [(2,)]),
    "EqualFrequencyBins": ({"bins": 3}, [(4,)]),
    "SENet": ({"bottleneck": 2, "groups": GROUPS}, [(6, 3)]),
    "ScenarioGate": ({"units": 2, "groups": 3}, [(4,)]),
    "ScenarioKnowledgeExtractor": ({"bottleneck": 2, "groups": GROUPS}, [(6, 3), (4,)]),
    "UserProfileAdapter": ({}, [(3,), (4,)]),
}


def randomise(layer):
    for weight in layer.trainable_weights:
        weight.assign(RNG.normal(size=weight.shape))


def zeroed(layer):
    for weight in layer.weights:
        weight.assign(tf.zeros_like(weight))


@pytest.mark.parametrize("name", layers.__all__)
def test_a_model_with_the_layer_saves_and_loads(name, tmp_path):
    arguments, shapes = EXPORTED[name]
    layer, inputs = getattr(layers, name)(**arguments), [keras.Input(shape) for shape in shapes]
    model = keras.Model(inputs, layer(*inputs))
    values = [RNG.integers(6, size=(20, *shape)).astype(np.float32) for shape in shapes]
    randomise(model)
    if hasattr(layer, "adapt"):
        layer.adapt(values[0])
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    tf.nest.map_structure(assert_array_equal, loaded(values), model(values))


@pytest.mark.parametrize("name", layers.__all__)
def test_the_example_runs(name):
    module = sys.modules[getattr(layers, name).__module__]
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed


@pytest.mark.parametrize("name", layers.__all__)
def test_an_input_of_the_wrong_shape_is_named(name):
    arguments, shapes = EXPORTED[name]
    with pytest.raises(ValueError, match=r"takes a tensor of shape \[batch, .*not \(2, 2, 2, 2\)"):
        getattr(layers, name)(**arguments)(*[tf.ones([2, 2, 2, 2])] * len(shapes))


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="5 fields cannot be split into 3 equal groups"):
        layers.SENet(groups=GROUPS)(tf.ones([1, 5, 2]))
    with pytest.raises(ValueError, match="2 duration classes take 1 logits, not 3"):
        layers.DurationHeads([1, 2])(tf.ones([1, 3]))
    with pytest.raises(ValueError, match="dim must be 1 or more"):
        layers.DenseToSparse(dim=0)


def test_the_papers_blocks_train_in_a_model_of_ones_own():
    counts, profile = keras.Input((6,)), keras.Input((2,))
    knowledge = layers.ScenarioKnowledgeExtractor()(layers.DenseToSparse()(counts), profile)
    hidden = layers.UserProfileAdapter()(keras.layers.Dense(8, "elu")(knowledge), profile)
    model = keras.Model([counts, profile], keras.layers.Dense(1, "sigmoid")(hidden))
    model.compile(keras.optimizers.legacy.Adam(0.02), "binary_crossentropy", ["accuracy"])
    values = [RNG.poisson(2, (512, 6)), RNG.normal(size=(512, 2))]
    history = model.fit(values, values[0][:, 0] > 2, epochs=5, verbose=0).history
    assert history["accuracy"][-1] > 0.95


def test_bins_have_equal_frequency_and_zero_has_its_own():
    layer = layers.EqualFrequencyBins(4)
    layer.adapt(np.column_stack([np.arange(1, 101), [1, 1, 1, 9] * 25, np.zeros(100)]))
    values = np.float32([[0, 0, 0], [25, 1, 5], [26, 9, 5], [1e9, 5, 5]])
    assert_array_equal(layer(values), [[0, 0, 0], [1, 1, 1], [2, 2, 1], [4, 1, 1]])


def test_bin_embeddings_accumulate_and_are_inherited_by_value():
    layer, grown = layers.BinEmbedding(3, 1), layers.BinEmbedding(3, 1, "zeros")
    layer.build([None, 1])
    grown.build([None, 2])
    layer.steps.assign([[[1], [10], [100]]])
    bins = np.arange(4)[:, None]
    assert_array_equal(layer(bins)[:, 0, 0], [0, 1, 11, 111])
    grown.inherit(layer.steps.numpy(), np.array([[2, 3, 3]]))
    assert_array_equal(grown(bins.repeat(2, 1))[..., 0].numpy().T, [[0, 11, 111, 111], [0] * 4])


def test_dense_to_sparse_by_hand():
    layer, counts = layers.DenseToSparse(3, 1), tf.constant([[0.0], [1], [2], [50]])
    layer(counts)
    layer.embedding.steps.assign([[[1], [10], [100]]])
    assert_array_equal(layer(counts)[:, 0, 0], [0, 1, 11, 111])


def test_senet_weights_a_field_by_the_others():
    layer, fields = layers.SENet(), tf.constant([[[0.0, 2], [4, 4]]])
    assert_allclose(layer(fields), fields)
    zeroed(layer)
    layer.squeeze[0][0, 0, 0].assign(1)  # The first field's mean, which is 1,
    layer.excite[0][0, 0, 1].assign(LOG_3)  # excites the second.
    assert_allclose(layer(fields), [[[0, 2], [6, 6]]], rtol=1e-6)


def test_the_gate_is_twice_a_sigmoid_of_the_context():
    layer, context = layers.ScenarioGate(3), tf.constant([[LOG_3]])
    layer(context)
    layer.kernel.assign([[[1, -1, 0]]])
    assert_allclose(layer(context), [[[1.5, 0.5, 1]]], rtol=1e-6)


def test_the_extractor_by_hand():
    layer = layers.ScenarioKnowledgeExtractor()
    fields, context = tf.constant([[[1.0, 1, 1], [2, 4, 6]]]), tf.constant([[LOG_3]])
    layer(fields, context)
    zeroed(layer)
    layer.senet.squeeze[0][0, 0, 0].assign(1)
    layer.senet.excite[0][0, 0, 1].assign(LOG_3)  # The second field becomes 3, 6, 9.
    layer.compress.kernel.assign([[1, 0]] * 3 + [[0, 1]] * 3)  # The fields' sums are 3 and 18.
    layer.gate.kernel.assign([[[1, -1]]])
    assert_allclose(layer(fields, context), [[3 * 1.5, 18 * 0.5]], rtol=1e-6)


def test_the_adapter_follows_the_profile():
    layer, hidden, profile = layers.UserProfileAdapter(), tf.ones([1, 2]), tf.constant([[LOG_3]])
    layer(hidden, profile)
    layer.gate.kernel.assign([[1, -1]])
    assert_allclose(layer(hidden, profile), [[1.5, 0.5]], rtol=1e-6)


def test_duration_heads_by_hand():
    outputs = layers.DurationHeads([1, 10, 100])(tf.constant([[LOG_3, 0]]))
    assert_allclose(outputs["p_class"], [[0.25, 0.375, 0.375]], rtol=1e-6)
    assert_allclose(outputs["p_at_least"], [[1, 0.75, 0.375]], rtol=1e-6)
    assert_allclose(outputs["seconds"], [41.5], rtol=1e-6)


@pytest.mark.parametrize("fields", [8, 10])
def test_the_sparse_path_equals_the_plain_one(fields):
    bins = RNG.integers(5, size=(6, 3, fields)) * RNG.integers(2, size=(6, 3, 1))
    bins, owner = tf.constant(bins, tf.uint8), tf.constant([5, 0, 0, 3, 2, 1, 4])
    choices = [
        Choice(tf.constant(RNG.normal(size=(4, dim)), tf.float32), owner % 4) for dim in (2, 3)
    ]
    context = tf.concat([tf.gather(*choice) for choice in choices], axis=1)
    embedding, extractor = layers.BinEmbedding(4), layers.ScenarioKnowledgeExtractor(groups=GROUPS)

    def plain():
        return extractor(tf.gather(embedding(tf.reshape(bins, [6, -1])), owner), context)

    plain()
    randomise(embedding)
    randomise(extractor)
    active = extractor.sparse(embedding.sparse(tf.gather(bins, owner)), choices)
    assert 0 < len(active.row) < 7 * 3
    filled = tf.scatter_nd(tf.stack([active.row, active.group], 1), active.values, [7, 3, fields])
    assert_allclose(tf.reshape(filled, [7, -1]), plain(), rtol=1e-3, atol=1e-4)


def test_groups_are_pooled_along_each_axis():
    row, group = tf.constant([0, 0, 2]), tf.constant([0, 2, 1])
    sparse = SparseGroups(row, group, tf.constant([[1.0], [10], [100]]), 3)
    by_scenario, by_card = GroupAxes(GROUPS).pool(sparse)
    assert_array_equal(by_scenario[..., 0], [[1, 10], [0, 0], [0, 100]])
    assert_array_equal(by_card[..., 0], [[0, 1, 10], [0, 0, 0], [0, 100, 0]])


def test_an_unseen_value_embeds_to_zero_and_training_hides_some_seen_ones():
    layer = AttributeEmbedding(1, 4, 1, dropout=[0.25])
    layer.table.assign([[7], [3]])
    tokens = tf.constant([[0, 1]] * 2000)
    assert_array_equal(layer(tokens)[..., 0], [[0, 3]] * 2000)
    tf.random.set_seed(0)
    unseen, seen = layer(tokens, training=True)[..., 0].numpy().T
    assert set(unseen) == {0}
    assert set(seen.round(4)) == {0, 4}
    assert (seen == 0).mean() == pytest.approx(0.25, abs=0.04)
