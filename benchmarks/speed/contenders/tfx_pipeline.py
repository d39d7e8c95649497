"""TFX's standard components on ready-made examples, under its local runner."""

import os
from typing import Any

os.environ["TF_USE_LEGACY_KERAS"] = "1"

import tensorflow as tf
import tensorflow_model_analysis as tfma
import tf_keras as keras
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx import v1 as tfx
from tfx_bsl.public import tfxio

from benchmarks.speed.contenders import BATCH, EXPERT, TOWER, main

COUNTS = [f"count_{n}" for n in range(120)]


def run_fn(arguments: Any) -> None:
    """The Trainer's entry point: one pass of a small network over the counts."""
    schema = tfx.utils.parse_pbtxt_file(arguments.schema_path, schema_pb2.Schema())
    options = tfxio.TensorFlowDatasetOptions(BATCH, label_key="click", num_epochs=1)
    data = arguments.data_accessor.tf_dataset_factory(arguments.train_files, options, schema)
    inputs = {name: keras.Input((1,), name=name, dtype=tf.int64) for name in COUNTS}
    hidden = tf.math.log1p(tf.cast(tf.concat(list(inputs.values()), 1), tf.float32))
    for units in (EXPERT, TOWER):
        hidden = keras.layers.Dense(units, "relu")(hidden)
    model = keras.Model(inputs, keras.layers.Dense(1, "sigmoid")(hidden))
    model.compile("adam", "binary_crossentropy")
    model.fit(data, verbose=0)
    model.save(arguments.serving_model_dir)


def run(data: str, root: str) -> None:
    parts = tfx.components
    source = parts.ImportExampleGen(input_base=data)
    examples = source.outputs["examples"]
    statistics = parts.StatisticsGen(examples)
    schema = parts.SchemaGen(statistics.outputs["statistics"])
    validator = parts.ExampleValidator(statistics.outputs["statistics"], schema.outputs["schema"])
    trainer = parts.Trainer(
        examples, schema=schema.outputs["schema"], run_fn=f"{__spec__.name}.run_fn"
    )
    threshold = tfma.MetricThreshold(value_threshold={"lower_bound": {"value": 0.01}})
    metrics = [tfma.MetricConfig(class_name="AUC", threshold=threshold)]
    evaluation = tfma.EvalConfig(
        model_specs=[tfma.ModelSpec(label_key="click")],
        slicing_specs=[tfma.SlicingSpec()],
        metrics_specs=[tfma.MetricsSpec(metrics=metrics)],
    )
    evaluator = parts.Evaluator(examples, trainer.outputs["model"], eval_config=evaluation)
    pusher = parts.Pusher(
        trainer.outputs["model"],
        evaluator.outputs["blessing"],
        push_destination=tfx.proto.PushDestination(filesystem={"base_directory": f"{root}/models"}),
    )
    pipeline = tfx.dsl.Pipeline(
        "bench",
        root,
        tfx.orchestration.metadata.sqlite_metadata_connection_config(f"{root}/metadata.db"),
        [source, statistics, schema, validator, trainer, evaluator, pusher],
        beam_pipeline_args=["--runner=FnApiRunner"],  # Beam's default one downloads a binary.
    )
    tfx.orchestration.LocalDagRunner().run(pipeline)
    if not tf.io.gfile.glob(f"{root}/models/*"):
        raise RuntimeError("nothing was pushed")


if __name__ == "__main__":
    main(run)
