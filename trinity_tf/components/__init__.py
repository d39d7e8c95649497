"""The pipeline's steps, one to a file, with their base class and artifact types."""
