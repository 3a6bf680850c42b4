"""Losses for long-tailed training."""
