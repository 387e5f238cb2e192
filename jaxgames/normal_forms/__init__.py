"""From a tree to its normal form and back, in floats or in exact arithmetic."""
