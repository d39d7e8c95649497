"""The run folder on disk. Its layout is described in docs/run-folder.md."""

MARKER = "trinity-run.json"  # Makes a folder a run folder, and holds its format version.
