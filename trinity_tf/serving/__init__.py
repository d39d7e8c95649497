"""Requests to an exported model, and a server that speaks TF Serving's protocol."""
