"""Preferences: what they are, how they are read, and what they mean for a model."""
