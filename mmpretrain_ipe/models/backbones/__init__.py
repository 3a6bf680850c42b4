"""Backbones whose last stages exist once for each expert."""
