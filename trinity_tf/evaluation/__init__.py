"""Metrics, the gate and the label checks: pure functions on arrays, with no TensorFlow or disk."""
