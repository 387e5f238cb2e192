"""Regret minimization: CFR and its variants."""
