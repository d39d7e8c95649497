"""TF Serving's gRPC and REST, for the versions in a run folder."""
