"""Elimination orders. This package sees scopes and sizes, never numbers."""
