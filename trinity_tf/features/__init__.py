"""Point-in-time features, computed from a log without TensorFlow."""
