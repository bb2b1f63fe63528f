"""The stored formats of runs and exports: records, checkpoints, metrics and mirrors."""
