"""Runs the tasks of floyd.yml locally, over SSH, under Slurm or through SkyPilot.

A transport (`transport`) executes scripts and copies files on a target. A scheduler (`scheduler`,
`sky`) starts, queries and stops the job in a `JobDirectory`. `runner` executes on the target.
"""
