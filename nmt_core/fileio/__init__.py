"""Decompression, decoding, atomic writes, and the rule for replacing an existing output."""
