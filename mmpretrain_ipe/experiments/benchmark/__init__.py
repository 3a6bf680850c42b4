"""Timing this package beside stock MMPretrain."""
