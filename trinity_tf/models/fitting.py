"""A TFRS model whose `fit` reports as Keras's does, and starts in half the time."""

from typing import Any

from trinity_tf.backend import keras, tf, tfrs


class FittedModel(tfrs.Model):
    """A subclass's `compute_loss` updates `mean_loss`.

    TFRS reports the last batch's loss, which would mislead callbacks such as early stopping.
    """

    train_function: Any

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mean_loss = keras.metrics.Mean("loss")

    # Nothing in a step needs AutoGraph, which would take seconds.
    @tf.autograph.experimental.do_not_convert
    def train_step(self, inputs: Any) -> dict[str, tf.Tensor]:
        super().train_step(inputs)
        return self.get_metrics_result()

    @tf.autograph.experimental.do_not_convert
    def test_step(self, inputs: Any) -> dict[str, tf.Tensor]:
        super().test_step(inputs)
        return self.get_metrics_result()

    def make_train_function(self, force: bool = False) -> Any:
        """Keras's own loop for `steps_per_execution` traces the step twice; this one, once."""
        if self.steps_per_execution.numpy() == 1 or self.run_eagerly or self.jit_compile:
            return super().make_train_function(force)

        def run_steps(batches: Any) -> dict[str, tf.Tensor]:
            def step(done: tf.Tensor) -> list[tf.Tensor]:
                self.distribute_strategy.run(self.train_step, [next(batches)])
                return [done + 1]

            steps = tf.cast(self.steps_per_execution, tf.int32)
            tf.while_loop(lambda done: done < steps, step, [0], parallel_iterations=1)
            return self.get_metrics_result()

        if self.train_function is None or force:
            self.train_function = tf.function(run_steps, autograph=False)
        return self.train_function
