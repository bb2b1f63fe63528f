"""Options, their defaults, and recipes."""
