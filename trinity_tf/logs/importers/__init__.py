"""Converters from public data sets to the log format."""
