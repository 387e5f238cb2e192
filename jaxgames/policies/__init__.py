"""Policies as users see them: plans, tables, metrics, and their parts in a subgame."""
