"""Heads that a preference can steer."""
