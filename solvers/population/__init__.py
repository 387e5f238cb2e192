"""Population methods: solve a restricted game, and widen it by the responses to its solution."""
