"""Times every feature through each of its interfaces, on a small and a large input."""
