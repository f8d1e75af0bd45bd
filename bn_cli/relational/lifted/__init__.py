"""Exact inference by summing over how many individuals are of each kind, never over who they are."""
