"""Gambit's formats: .efg for a tree, and .nfg for a table."""
