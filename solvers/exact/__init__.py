"""Exact answers, found on the host: equilibria by linear program or enumeration, and dominance."""
