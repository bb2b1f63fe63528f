"""Text normalization, tokenization, sentence splitting, span detection and language codes."""
