"""Long-tailed image classification that a sentence can steer, as a plugin for MMPretrain.

Importing the package makes its components known to MMPretrain's registries, yet imports neither
torch nor MMPretrain until something needs them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mmpretrain_ipe._compat import plug_in
from mmpretrain_ipe.errors import PreferenceError, UserError
from mmpretrain_ipe.preference.preference import Preference
from mmpretrain_ipe.preference.reading import read_preference
from mmpretrain_ipe.preference.rules import Rule

if TYPE_CHECKING:
    from mmpretrain_ipe.apis.export import export_onnx
    from mmpretrain_ipe.apis.inferencer import IPEInferencer
    from mmpretrain_ipe.apis.training import train
    from mmpretrain_ipe.preference.rules_file import save_rules
    from mmpretrain_ipe.steering.policy import Policy
    from mmpretrain_ipe.steering.steerer import Steerer

__version__ = "0.1.0"
__all__ = [
    "IPEInferencer",
    "Policy",
    "Preference",
    "PreferenceError",
    "Rule",
    "Steerer",
    "UserError",
    "export_onnx",
    "read_preference",
    "save_rules",
    "train",
]
_ON_DEMAND = {
    "IPEInferencer": "apis.inferencer",
    "Policy": "steering.policy",
    "Steerer": "steering.steerer",
    "export_onnx": "apis.export",
    "save_rules": "preference.rules_file",
    "train": "apis.training",
}


def __getattr__(name: str) -> Any:
    if name not in _ON_DEMAND:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_ON_DEMAND[name]}"), name)


plug_in("mmpretrain_ipe.components")
