"""Erasing users from all that a run folder and its online state hold."""
