"""The pipeline's steps, one to a file, and the runner that wires them by their types."""
