"""Intervals and verdicts: arrays in, records out."""
