"""The text pipeline: raw text to token IDs and back, for either inference engine."""
