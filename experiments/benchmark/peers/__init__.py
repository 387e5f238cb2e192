"""Other people's solvers, whose environments have no jaxgames, and two yardsticks of our own."""
