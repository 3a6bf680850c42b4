"""Scores on long-tailed test distributions."""
