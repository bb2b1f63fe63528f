"""File formats: corpus readers, and documents that translations are merged into."""
