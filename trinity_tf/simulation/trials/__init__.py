"""Closed-loop trials in the simulator, with trained models and the service's own ranking code."""
