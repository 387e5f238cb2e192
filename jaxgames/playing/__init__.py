"""Environments, and playing them by sampling."""
