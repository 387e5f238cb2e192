"""How a player's sequences lie in memory. Each layout has its own down and up sweeps."""
