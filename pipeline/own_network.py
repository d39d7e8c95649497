"""The standard pipeline around a network of your own: here, TFRS's cross layers (DCN-V2).

python pipeline/own_network.py LOG ROOT
"""

import sys

from trinity_tf import Pipeline
from trinity_tf.backend import keras, tfrs  # Keras 2, which TFRS needs.
from trinity_tf.components.trainer import Trainer


def cross_network() -> keras.Model:
    """Trinity projects every embedding onto the input, and puts each task's tower on the output."""
    inputs = keras.Input((64,))
    crossed = tfrs.layers.dcn.Cross()(inputs, inputs)
    crossed = tfrs.layers.dcn.Cross()(inputs, crossed)
    deep = keras.layers.Dense(32, "relu")(inputs)
    return keras.Model(inputs, keras.layers.Concatenate()([crossed, deep]))


def build(data: str, root: str) -> Pipeline:
    return Pipeline(data, root).replace(Trainer, Trainer(network=cross_network()))


if __name__ == "__main__":
    for record in build(*sys.argv[1:]).run():
        print(record.day, record.outcome, record.reason)
