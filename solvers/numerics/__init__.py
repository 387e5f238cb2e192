"""Linear programs, path following and linear systems, which know nothing of games."""
