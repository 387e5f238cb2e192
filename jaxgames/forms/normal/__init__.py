"""The normal form: one payoff tensor."""
