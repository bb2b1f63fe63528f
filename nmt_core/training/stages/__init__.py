"""Runs that generate their own training pairs first: back-translation and distillation."""
