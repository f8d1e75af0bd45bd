"""Exact probabilistic inference on belief networks and relational models."""

__version__ = "0.1.0"
