"""Corpus preparation, the memory-mapped store of token IDs, and batching."""
