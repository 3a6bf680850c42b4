"""Registers every component with MMPretrain, which imports this at its first look-up."""

from importlib import import_module
from pkgutil import walk_packages

for _name in ("datasets", "models", "evaluation", "engine"):
    _package = import_module(f"mmpretrain_ipe.{_name}")
    for _module in walk_packages(_package.__path__, f"{_package.__name__}."):
        import_module(_module.name)
