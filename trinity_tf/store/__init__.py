"""The run folder on disk. Its layout is described in docs/pipeline.md."""

MARKER = "trinity-run.json"  # Makes a folder a run folder, and holds its format version.
