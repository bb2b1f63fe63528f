"""Search engines over token IDs, and model loading."""
