"""The job runner, which runs on the target as `python -m runner SUBCOMMAND` in a job directory.

It starts before any package is installed there, so it imports only its own modules and the
standard library of Python 3.11.
"""
