"""Long solves, driven from the host: a progress bar, wall-clock times and checkpoints."""
