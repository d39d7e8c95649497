"""The run folder on disk. Its layout is described in docs/pipeline.md."""
