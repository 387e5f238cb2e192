"""From a user's rules to a flat, checked tree. Host side, NumPy."""
