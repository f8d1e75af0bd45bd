"""Relational models: weighted formulae over populations, answered by counting or by grounding."""
