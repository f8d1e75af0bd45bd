"""The queries: small functions from a network and evidence to a result."""
