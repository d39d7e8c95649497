"""`trinity serve`: TF Serving's protocol and the ranking service, on shared listeners."""
