"""What a solver is and what it returns, and the parts from which every family builds its own."""
