"""The model as the ranking service runs it in its own process: the same layers, compiled."""
