"""The parts of the benchmark. Each is a function of the session and axes, and gives tables."""
