"""Intervals, ratings and verdicts: arrays in, records out."""
