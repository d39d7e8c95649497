"""The SavedModel: writing it, loading it as TF Serving does, and building its requests."""
