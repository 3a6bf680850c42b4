"""One shape of feature from the many that backbones return."""

from collections.abc import Sequence

from torch import Tensor


def last_feature(outputs: Tensor | Sequence[Tensor]) -> Tensor:
    """The last stage's output in float32, with a feature map pooled to ``(N, D)``."""
    feature = outputs if isinstance(outputs, Tensor) else outputs[-1]
    return (feature.mean((2, 3)) if feature.ndim == 4 else feature).float()
