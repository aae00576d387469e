"""Samples, rounds and verdicts."""
