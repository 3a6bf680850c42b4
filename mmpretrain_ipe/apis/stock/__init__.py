"""Calibrating a classifier that plain MMPretrain trained, and saving it as a ``model.pth``."""
