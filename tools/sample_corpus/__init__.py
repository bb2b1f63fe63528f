"""The generator of the synthetic sample corpus."""
